/* An intrusive, circular, doubly linked list. A link that is in no list is zeroed. */
#ifndef PNL_LIST_H
#define PNL_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define PNL_CONTAINER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

#define PNL_LIST_EACH(link, list)                                                                  \
    for (pnl_link *link = (list)->next; link != (list); link = link->next)

typedef struct pnl_link {
    struct pnl_link *next, *previous;
} pnl_link;

static inline void pnl_list_init(pnl_link *list)
{
    list->next = list->previous = list;
}

static inline bool pnl_list_empty(const pnl_link *list)
{
    return list->next == list;
}

static inline void pnl_list_append(pnl_link *list, pnl_link *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

static inline bool pnl_link_listed(const pnl_link *link)
{
    return link->next != NULL;
}

static inline void pnl_link_remove(pnl_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = link->previous = NULL;
}

/* NULL when the list is empty. */
static inline pnl_link *pnl_list_shift(pnl_link *list)
{
    pnl_link *first = list->next;
    if (first == list)
        return NULL;
    pnl_link_remove(first);
    return first;
}

/* Moves every link of `source` to just after `place`, which is a list or a link in one. */
static inline void pnl_list_splice(pnl_link *place, pnl_link *source)
{
    if (pnl_list_empty(source))
        return;
    source->next->previous = place;
    source->previous->next = place->next;
    place->next->previous = source->previous;
    place->next = source->next;
    pnl_list_init(source);
}

#endif
