/*
 * layout.h
 *	  What differs between the pages of the built-in access methods.
 */
#ifndef BGV_LAYOUT_H
#define BGV_LAYOUT_H

#include "storage/block.h"

/* What is known of a page's interior.  Only the catalog can tell. */
typedef enum BgvLayout
{
	BGV_LAYOUT_UNKNOWN,
	BGV_LAYOUT_HEAP,
	BGV_LAYOUT_BTREE,
	BGV_LAYOUT_HASH,
	BGV_LAYOUT_GIST,
	BGV_LAYOUT_GIN,
	BGV_LAYOUT_SPGIST,
	BGV_LAYOUT_BRIN,
	BGV_LAYOUT_SEQUENCE
} BgvLayout;

#define BGV_LAYOUTS (BGV_LAYOUT_SEQUENCE + 1)

typedef struct BgvLayoutInfo
{
	Oid access_method;
	size_t special_size;

	/* Blocks before this one change without WAL. */
	BlockNumber first_logged_block;

	/* Takes a page whose header is right for the layout. */
	const char *(*fault)(const char *page, BlockNumber block);

	/* Takes a page that has no fault. */
	void (*mask)(char *page, BlockNumber block);

	/* Likewise; optional.  Could this page be on disk before its WAL is? */
	bool (*may_precede_wal)(const char *page);
} BgvLayoutInfo;

extern const BgvLayoutInfo bgv_layouts[BGV_LAYOUTS];

extern BgvLayout bgv_layout_of_class(char relkind, Oid access_method);

#endif
