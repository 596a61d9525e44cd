/* Gathers the variables and the functions that base/fork.h marks. */
SECTIONS
{
    .after_fork : ALIGN(8) {
        HIDDEN(after_fork_start = .);
        KEEP(*(.after_fork))
        HIDDEN(after_fork_end = .);
    }
}
INSERT AFTER .init_array;

/* The kernel wipes whole pages, so the largest page size is left empty on each side. */
SECTIONS
{
    .per_process (NOLOAD) : ALIGN(64) {
        . += 64K;
        HIDDEN(per_process_start = .);
        *(.bss.per_process)
        HIDDEN(per_process_end = .);
        . += 64K;
    }
}
INSERT AFTER .bss;
