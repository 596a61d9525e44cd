/* Runs a function of the program's inside dlclose. */
void (*at_unload)(void);

__attribute__((destructor)) static void unload(void)
{
    at_unload();
}
