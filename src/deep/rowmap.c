/*
 * rowmap.c
 *	  Lets rows and entries meet, within bgverify.deep_memory.  Runs in a step.
 *
 * The scan of the table leaves a mark for each line pointer and B-tree.  The
 * scan of an index then finds an entry's mark by its row pointer, and what it
 * has not ticked off at the end are rows without an entry.  So one scan of each
 * file checks both directions.  A Bloom filter of that size would need the
 * table twice, and would miss some absent entries.  Here only a wrong key can
 * slip through, once in 32,768 times, and by another seed in each check.
 *
 * When memory runs out, indexes drop out, to be given a map of their own.  If
 * one is still too many, the map ends there, and covers a share of the table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "deep/rowmap.h"

#define FIRST_ROOM 1024

/* Indexes that are not B-trees share a column. */
BgvRowMap *
bgv_rowmap_create(List *indexes, BlockNumber first)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify row map", ALLOCSET_DEFAULT_SIZES);
	BgvRowMap *map = MemoryContextAllocZero(memory, sizeof(BgvRowMap));
	ListCell *cell;

	map->memory = memory;
	map->first = first;
	if (!pg_strong_random(&map->seed, sizeof(map->seed)))
		map->seed = (uint32) MyProcPid * 0x9E3779B9;
	map->seed |= 1;
	map->block_room = map->mark_room = FIRST_ROOM;
	map->starts = MemoryContextAlloc(memory, FIRST_ROOM * sizeof(uint32));
	map->starts[0] = 0;
	map->columns =
		MemoryContextAlloc(memory, list_length(indexes) * sizeof(BgvRowColumn));
	foreach(cell, indexes)
	{
		BgvIndex *index = lfirst(cell);

		if (bgv_rowmap_marks_of(map, index) == NULL)
			map->columns[map->column_count++] = (BgvRowColumn){
				index->subject.file.layout == BGV_LAYOUT_BTREE ? index : NULL,
				MemoryContextAlloc(memory, FIRST_ROOM * sizeof(uint16))};
	}
	map->is_full = map->column_count == 0;
	return map;
}

/* NULL if the index has dropped out. */
uint16 *
bgv_rowmap_marks_of(const BgvRowMap *map, const BgvIndex *index)
{
	if (index->subject.file.layout != BGV_LAYOUT_BTREE)
		index = NULL;
	for (int i = 0; i < map->column_count; i++)
	{
		if (map->columns[i].index == index)
			return map->columns[i].marks;
	}
	return NULL;
}

/* Is there room for one index, however narrow the table's rows are? */
bool
bgv_rowmap_surely_fits(BlockNumber blocks)
{
	return blocks * (sizeof(uint32) + MaxHeapTuplesPerPage * sizeof(uint16)) <=
		   (size_t) bgv_settings.deep_memory * 1024;
}

static bool
fits(const BgvRowMap *map, size_t marks)
{
	return map->count * sizeof(uint32) +
			   marks * sizeof(uint16) * map->column_count <=
		   (size_t) bgv_settings.deep_memory * 1024;
}

/* Returns false if this block's rows are not to be marked. */
bool
bgv_rowmap_make_room(BgvRowMap *map, BlockNumber block, int rows)
{
	size_t marks = (size_t) bgv_rowmap_start(map, map->count) + rows;

	if (map->is_full || block != map->first + map->count)
		return false;
	while (!fits(map, marks) && map->column_count > 1)
		pfree(map->columns[--map->column_count].marks);
	map->is_full = !fits(map, marks);
	if (map->is_full)
		return false;
	if (map->count + 1 == map->block_room)
	{
		map->starts =
			repalloc_huge(map->starts, map->block_room * 2 * sizeof(uint32));
		map->block_room *= 2;
	}
	if (marks > map->mark_room)
	{
		for (int i = 0; i < map->column_count; i++)
			map->columns[i].marks = repalloc_huge(
				map->columns[i].marks, (marks + marks / 4) * sizeof(uint16));
		map->mark_room = marks + marks / 4;
	}
	return true;
}

/* The marks of the block that room was made for have been written. */
void
bgv_rowmap_end_page(BgvRowMap *map, int rows, bool was_judged)
{
	uint32 start = map->starts[map->count];

	map->starts[map->count++] |= was_judged ? 0 : BGV_ROWMAP_NO_PAGE;
	map->starts[map->count] = start + (was_judged ? rows : 0);
}
