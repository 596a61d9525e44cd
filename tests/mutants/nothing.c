/* Takes the place of a defence. tests/mutants/mutants.mk gives it its name. */
__attribute__((visibility("hidden"))) void nothing(void)
{
}
