/*
 * links.h
 *	  What the pages of hash, GiST, GIN, SP-GiST and BRIN indexes point at.
 */
#ifndef BGV_LINKS_H
#define BGV_LINKS_H

#include "storage/itemptr.h"

#include "page/layout.h"

typedef struct BgvLink BgvLink;

struct BgvLink
{
	BlockNumber source;
	BlockNumber target;

	/*
	 * Is the target, a page whose structure is sound, what the link says?  If
	 * NULL, the link may be out of date, and need only be inside the file.
	 */
	bool (*fits)(const BgvLink *link, const char *target);
	uint32 expected; /* for "fits" */
	OffsetNumber offset;

	/* The target's rows count only because this link leads there. */
	bool leads_to_rows;
};

typedef struct BgvLinkVisitor
{
	void (*link)(const BgvLink *link, void *argument);
	void (*row)(const ItemPointerData *tid, void *argument);
	void *argument;
} BgvLinkVisitor;

extern const char *bgv_visit_links(const char *page, BlockNumber block,
								   BgvLayout layout,
								   const BgvLinkVisitor *visitor);
extern bool bgv_page_may_be_orphan(const char *page, BgvLayout layout);
extern bool bgv_is_gin_entry_page(const char *page);

#endif
