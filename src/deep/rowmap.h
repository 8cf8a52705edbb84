/*
 * rowmap.h
 *	  What each index should hold for each row, in two bytes.
 */
#ifndef BGV_ROWMAP_H
#define BGV_ROWMAP_H

#include "deep/check.h"

/* A mark is one of these, or else stands for the key of a live row. */
enum
{
	BGV_MARK_NO_ROW,   /* no entry may point here */
	BGV_MARK_UNWANTED, /* nor here, as the live row fails the predicate */
	BGV_MARK_NOT_LIVE, /* any entry may */
	BGV_MARK_DELETING, /* likewise, but the row may yet stay */
	BGV_MARK_ANY_KEY,  /* likewise, and the row is live */
	BGV_MARK_FIRST_KEY
};

/* Added to the mark of a key until its entry has been seen. */
#define BGV_MARK_AWAITED 0x8000

/* In "starts": the page could not be judged, and has no marks. */
#define BGV_ROWMAP_NO_PAGE 0x80000000

typedef struct BgvRowColumn
{
	BgvIndex *index; /* NULL in the column that needs no keys */
	uint16 *marks;
} BgvRowColumn;

typedef struct BgvRowMap
{
	BlockNumber first;
	BlockNumber count; /* of the blocks that it has */
	bool is_full;
	uint32 seed;

	uint32 *starts; /* each block's first mark, and the end of the last's */
	size_t block_room;
	size_t mark_room;
	int column_count;
	BgvRowColumn *columns;
	MemoryContext memory;
} BgvRowMap;

extern BgvRowMap *bgv_rowmap_create(List *indexes, BlockNumber first);
extern bool bgv_rowmap_surely_fits(BlockNumber blocks);
extern bool bgv_rowmap_make_room(BgvRowMap *map, BlockNumber block, int rows);
extern void bgv_rowmap_end_page(BgvRowMap *map, int rows, bool was_judged);
extern uint16 *bgv_rowmap_marks_of(const BgvRowMap *map, const BgvIndex *index);

static inline uint32
bgv_rowmap_start(const BgvRowMap *map, BlockNumber nth_block)
{
	return map->starts[nth_block] & ~BGV_ROWMAP_NO_PAGE;
}

static inline uint16
bgv_rowmap_key_mark(const BgvRowMap *map, uint32 hash)
{
	uint16 mark = (hash * map->seed) >> 17;

	return Max(mark, BGV_MARK_FIRST_KEY);
}

/* NULL if the map knows nothing of that block. */
static inline uint16 *
bgv_rowmap_find(const BgvRowMap *map, uint16 *marks, const ItemPointerData *tid)
{
	static uint16 no_row = BGV_MARK_NO_ROW;
	BlockNumber nth = ItemPointerGetBlockNumberNoCheck(tid) - map->first;
	uint32 place;

	if (nth >= map->count || (map->starts[nth] & BGV_ROWMAP_NO_PAGE))
		return NULL;
	place = map->starts[nth] + tid->ip_posid - 1;
	return tid->ip_posid != InvalidOffsetNumber &&
				   place < bgv_rowmap_start(map, nth + 1)
			   ? &marks[place]
			   : &no_row;
}

#endif
