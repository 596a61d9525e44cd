/*
 * The doctor's checks of what the devices and the kernel allow. The facts about the kernel come from base/,
 * so they are the ones that the library acts on.
 */
#ifndef TOOLS_DOCTOR_HOST_H
#define TOOLS_DOCTOR_HOST_H

void check_devices(void);
void check_memlock(void);
void check_userfaultfd(void);

#endif
