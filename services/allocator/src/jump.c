/* A call that can be left from a signal handler. Rust has no function that returns twice. */

#include <setjmp.h>
#include <stdbool.h>

/* Returns false if the call was left by lasthop_jump. */
bool lasthop_call(void (*call)(void *data, sigjmp_buf *target), void *data) {
    sigjmp_buf target;
    if (sigsetjmp(target, 0)) {
        return false;
    }
    call(data, &target);
    return true;
}

_Noreturn void lasthop_jump(sigjmp_buf *target) {
    siglongjmp(*target, 1);
}
