/*
 * rules.h
 *	  Is this page sound?
 */
#ifndef BGV_RULES_H
#define BGV_RULES_H

#include "page/fingerprint.h"
#include "page/header.h"
#include "page/structure.h"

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
	BGV_PAGE_STALE,	  /* older than its clean buffer */
	BGV_PAGE_CHANGED, /* it contradicts its fingerprint */
	BGV_PAGE_UNREADABLE,
	BGV_PAGE_ABSENT, /* past the end of the file, or there is no file */
	BGV_PAGE_UNREAD	 /* the process was interrupted, or out of resources */
} BgvPageState;

#define BGV_PAGE_STATES (BGV_PAGE_UNREAD + 1)

/* Which rules hold for a relation.  All false if its owner is unknown. */
typedef struct BgvRules
{
	BgvLayout layout; /* of its main fork */
	bool logged; /* permanent and of a built-in kind, so its LSNs are real */
	bool never_empty; /* an index or a sequence, which also never shrinks */
	bool unlogged;
	bool had_map; /* vacuum has counted all-visible pages in it */
} BgvRules;

extern BgvPageState bgv_judge_header(const char *page, bool checksums,
									 uint32 sum);
extern void bgv_judge_pages(const char *pages, BlockNumber first, int count,
							bool checksums, BgvLayout layout,
							BgvPageState *states);
extern void bgv_judge_witnessed_pages(const char *pages, BlockNumber first,
									  int count, bool checksums,
									  BgvLayout layout,
									  const BgvWitness *witness,
									  BgvPageState *states,
									  BgvFingerprint *prints);

#endif
