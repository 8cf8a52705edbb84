/*
 * rules.h
 *	  Is this page sound?
 */
#ifndef BGV_RULES_H
#define BGV_RULES_H

#include "storage/bufpage.h"

/* The most pages that are read or judged at once. */
#ifndef BGV_CHUNK_PAGES
#define BGV_CHUNK_PAGES 128
#endif

typedef enum BgvPageState
{
	BGV_PAGE_SOUND,
	BGV_PAGE_ZERO,
	BGV_PAGE_BAD_CHECKSUM,
	BGV_PAGE_BAD_HEADER,
	BGV_PAGE_BAD_STRUCTURE,
	BGV_PAGE_FUTURE_LSN,
	BGV_PAGE_STALE, /* older than its clean buffer */
	BGV_PAGE_UNREADABLE,
	BGV_PAGE_ABSENT, /* past the end of the file, or there is no file */
	BGV_PAGE_UNREAD	 /* the process was interrupted, or out of resources */
} BgvPageState;

/* What is known of a page's interior.  Only the catalog can tell. */
typedef enum BgvLayout
{
	BGV_LAYOUT_UNKNOWN,
	BGV_LAYOUT_HEAP,
	BGV_LAYOUT_BTREE
} BgvLayout;

/* Which rules hold for a relation.  All false if its owner is unknown. */
typedef struct BgvRules
{
	BgvLayout layout; /* of its main fork */
	bool logged; /* permanent and of a built-in kind, so its LSNs are real */
	bool never_empty; /* an index or a sequence, which also never shrinks */
	bool unlogged;
} BgvRules;

extern void bgv_judge_pages(const char *pages, BlockNumber first, int count,
							bool checksums, BgvLayout layout,
							BgvPageState *states);
extern bool bgv_header_is_sane(const char *page);
extern bool bgv_page_is_blank(const char *page);
extern bool bgv_page_is_stale(const char *page, const char *newer);

/* structure.c */
extern const char *bgv_structure_fault(const char *page, BlockNumber block,
									   BgvLayout layout);

static inline const PageHeaderData *
bgv_page_header(const char *page)
{
	return (const PageHeaderData *) page;
}

static inline XLogRecPtr
bgv_page_lsn(const char *page)
{
	return PageGetLSN((Page) page);
}

static inline char *
bgv_nth_page(char *pages, size_t n)
{
	return pages + n * BLCKSZ;
}

#endif
