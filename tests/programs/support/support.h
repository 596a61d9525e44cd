/*
 * For the programs that tests run under the preload. A program passes by exiting 0, fails by exiting 1 with
 * the cause on stderr, and is skipped by exiting 77. No function here returns an error: it fails the program.
 */
#ifndef TESTS_PROGRAMS_SUPPORT_SUPPORT_H
#define TESTS_PROGRAMS_SUPPORT_SUPPORT_H

#include "tests/fakes/pin/pin.h"
#include "tests/harness/expect.h"
#include "tests/harness/random.h"

#include <rdma/fi_errno.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LOCAL_RIGHTS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)
#define REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)

__attribute__((noreturn, format(printf, 1, 2))) void skip_program(const char *format, ...);
/* Adds a line under the result of the test that runs this program, or prints it if there is no such test. */
__attribute__((format(printf, 1, 2))) void note_program(const char *format, ...);

/* Cases: a program with no main() of its own runs the CASE that its first argument names. */

#define CASE(name)                                                                                           \
    static void case_##name(void);                                                                           \
    __attribute__((constructor)) static void add_##name(void)                                                \
    {                                                                                                        \
        add_case(#name, case_##name);                                                                        \
    }                                                                                                        \
    static void case_##name(void)

void add_case(const char *name, void (*run)(void));
/* The arguments after the case's name, from 0. A number may end in K, M or G. */
const char *argument(int index, const char *fallback);
uint64_t number_argument(int index, uint64_t fallback);

/* Memory and the process */

/* Private anonymous memory, filled. */
char *map_filled(size_t length, int byte);
bool all_bytes_are(const void *start, size_t length, int byte);
/* A number from /proc/self/status, such as "VmRSS" (KiB) or "Threads". */
long process_status(const char *field);
/* Skips the program where io_uring is blocked. */
void need_io_uring(void);
/* Puts this thread, for good, under a seccomp filter. Skips the program where there are none. */
struct sock_filter;
void filter_system_calls(struct sock_filter *code, unsigned short length);

/* libfabric */

struct link {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
};

/* The provider's controls, from the first domain opened on it: pin->counters->registrations. */
extern const struct pin_ops *pin;

/* Hints for exactly this provider ("pin", "tcp", "verbs;ofi_rxm"), to change and give to open_link_with(). */
struct fi_info *hints_for(const char *provider);
/*
 * Changes the hints as one word says, or returns false for a word that is none of these:
 *   safe, fid, domain, completion, endpoint   the threading level
 *   atomic, no-rma, rdm                       FI_ATOMIC, no FI_RMA, an FI_EP_RDM endpoint
 *   no-local, no-keys, own-keys               no FI_MR_LOCAL, no FI_MR_PROV_KEY or FI_MR_VIRT_ADDR, no bit at
 * all plain                                     no change
 */
bool change_hints(struct fi_info *hints, const char *word);
/* hints_for(), changed by each word of a list such as "atomic,domain". */
struct fi_info *hints_with(const char *provider, const char *words);
/* Whether "efa" means the efa-direct fabric in this place. */
bool is_efa_direct(void);
/* Frees the hints. Skips the program when the provider is missing, or is "pin" and io_uring is blocked. */
struct link open_link_with(struct fi_info *hints);
struct link open_link(const char *provider);
void close_link(struct link *link);

/* Where the program chooses keys, these two derive the key from the address. */
struct fid_mr *must_register(struct fid_domain *domain, const void *start, size_t length, uint64_t access);
void register_and_close(struct fid_domain *domain, const void *start, size_t length, uint64_t access);
void must_close(struct fid_mr *region);

/* On the pin provider */

/* The real registration behind an open region. */
struct pin_region_info real_region(struct fid_mr *region);
/* Whether the pinned pages hold what the address holds now: false for a stale region. */
bool pin_matches(struct fid_mr *region, const void *start, size_t length);
/* Fills the buffer, registers it, says whether a send would carry those bytes, and closes. */
bool transfer_carries(struct fid_domain *domain, void *start, size_t length, uint64_t access, int byte);
/* Waits up to PATIENCE_MS for no live region to overlap the range. */
bool wait_for_unpin(const void *start, size_t length);

#endif
