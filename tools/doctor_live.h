/* The doctor's live test, which runs a probe on each provider under the library and judges its report. */
#ifndef TOOLS_DOCTOR_LIVE_H
#define TOOLS_DOCTOR_LIVE_H

/* `library` is the path of libfimrc.so. */
void check_providers(const char *library);

#endif
