/* Faulting in fresh memory a small page at a time costs more than filling it. */
#ifndef PNL_PROTO_HUGE_PAGES_H
#define PNL_PROTO_HUGE_PAGES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define PNL_HUGE_PAGE ((size_t)2 << 20)

/* For a block that is about to be filled whole, so that none of a huge page is wasted. It is only
   advice, which a kernel may refuse. */
static inline void pnl_prefer_huge_pages(void *block, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)block % PNL_HUGE_PAGE;
    if (size >= 2 * PNL_HUGE_PAGE)
        madvise((char *)block + skipped, (size - skipped) / PNL_HUGE_PAGE * PNL_HUGE_PAGE,
                MADV_HUGEPAGE);
#else
    (void)block, (void)size;
#endif
}

#endif
