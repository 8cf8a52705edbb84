/*
 * descent.c
 *	  Tells a page that the server wrote from a good buffer from one that it
 *	  made out of the damage.  Pure functions.
 *
 * A buffer does not record when it was read, and a good one can be evicted and
 * replaced by the damage at any moment.  So the proof must be in the page.  A
 * row names the transactions that inserted and deleted it, and an index entry
 * names its row, so no later change can make again one that the damage lacks.
 * A few of them are noted while the good copy lasts.  If all are gone by the
 * time that the page is looked at, there is no proof, which errs safely.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"

#include "page/descent.h"
#include "page/header.h"
#include "page/mask.h"

#define LANDMARKS_PER_BLOCK 3
#define ONLY_IN_DAMAGE 0x1

typedef struct Items
{
	int count;
	uint32 hashes[2 * MaxOffsetNumber];
} Items;

/* The page may be damaged in any way.  NULL if the item cannot be read. */
static const char *
item_at(const char *page, const ItemIdData *item, size_t least_length)
{
	if (!ItemIdHasStorage(item) || item->lp_len < least_length ||
		item->lp_off % MAXIMUM_ALIGNOF != 0 ||
		item->lp_off + item->lp_len > BLCKSZ)
		return NULL;
	return page + item->lp_off;
}

static int
count_line_pointers(const char *page)
{
	return page != NULL && bgv_header_is_sane(page)
			   ? PageGetMaxOffsetNumber((Page) page)
			   : 0;
}

static const HeapTupleHeaderData *
row_at(const char *page, const ItemIdData *item)
{
	return (const HeapTupleHeaderData *) item_at(page, item,
												 SizeofHeapTupleHeader);
}

static void
add_item(Items *items, uint32 hash)
{
	items->hashes[items->count++] = hash & ~ONLY_IN_DAMAGE;
}

/* A row counts once for its insertion, and once more for its deletion. */
static void
add_row(Items *items, const char *page, int place)
{
	const ItemIdData *item = &bgv_page_header(page)->pd_linp[place];
	const HeapTupleHeaderData *row = row_at(page, item);
	uint32 hash;

	if (row == NULL || row->t_hoff > item->lp_len)
		return;
	hash = hash_combine(
		hash_bytes_uint32(row->t_choice.t_heap.t_xmin + place * 0x10000),
		hash_bytes((const unsigned char *) row + row->t_hoff,
				   item->lp_len - row->t_hoff));
	add_item(items, hash);
	if (TransactionIdIsValid(row->t_choice.t_heap.t_xmax))
		add_item(items, hash_combine(hash, hash_bytes_uint32(
											   row->t_choice.t_heap.t_xmax)));
}

static void
list_items(const char *page, BgvLayout layout, Items *items)
{
	int line_pointers = count_line_pointers(page);

	items->count = 0;
	for (int i = 0; i < line_pointers && layout == BGV_LAYOUT_HEAP; i++)
		add_row(items, page, i);

	/* The first may be a high key, which another split could make again. */
	for (int i = 1; i < line_pointers && layout == BGV_LAYOUT_BTREE; i++)
	{
		const ItemIdData *item = &bgv_page_header(page)->pd_linp[i];
		const char *entry = item_at(page, item, 1);

		if (entry != NULL)
			add_item(items,
					 hash_bytes((const unsigned char *) entry, item->lp_len));
	}
}

static bool
has_item(const Items *items, uint32 hash)
{
	for (int i = 0; i < items->count; i++)
	{
		if (items->hashes[i] == (hash & ~ONLY_IN_DAMAGE))
			return true;
	}
	return false;
}

/* Adds a spread of the items that "others" lacks.  Returns false if none. */
static bool
add_landmarks(BgvLandmarks *landmarks, BlockNumber block, const Items *items,
			  const Items *others, uint32 flag)
{
	Items own = {0};
	int wanted;

	for (int i = 0; i < items->count; i++)
	{
		if (!has_item(others, items->hashes[i]))
			add_item(&own, items->hashes[i]);
	}
	wanted = Min(own.count, LANDMARKS_PER_BLOCK);
	for (int i = 0; i < wanted; i++)
		landmarks->items[landmarks->count++] = (BgvLandmark){
			block, own.hashes[(2 * i + 1) * own.count / (2 * wanted)] | flag};
	return wanted > 0;
}

static bool
differ_only_in_hints(const char *a, const char *b, BlockNumber block,
					 BgvLayout layout)
{
	PGAlignedBlock masked_a;
	PGAlignedBlock masked_b;

	return bgv_page_mask(a, block, layout, masked_a.data) &&
		   bgv_page_mask(b, block, layout, masked_b.data) &&
		   memcmp(masked_a.data, masked_b.data, BLCKSZ) == 0;
}

/* While there is room.  "damaged" is NULL for a page that cannot be read. */
void
bgv_landmarks_pick(BgvLandmarks *landmarks, const char *good,
				   const char *damaged, BlockNumber block, BgvLayout layout)
{
	Items in_good;
	Items in_damage;

	if (landmarks->count + LANDMARKS_PER_BLOCK > BGV_MAX_LANDMARKS ||
		bgv_landmarks_cover(landmarks, block))
		return;

	/* Whatever stems from such damage has lost nothing. */
	if (damaged != NULL && differ_only_in_hints(good, damaged, block, layout))
		damaged = NULL;
	list_items(good, layout, &in_good);
	list_items(damaged, layout, &in_damage);
	if (add_landmarks(landmarks, block, &in_good, &in_damage, 0))
		return;

	/* Only a removal of rows was lost, and is made good if they are gone. */
	if (layout == BGV_LAYOUT_HEAP && damaged != NULL &&
		bgv_page_lsn(damaged) < bgv_page_lsn(good))
		(void) add_landmarks(landmarks, block, &in_damage, &in_good,
							 ONLY_IN_DAMAGE);
}

/* Takes over those of blocks that have none, as far as there is room. */
void
bgv_landmarks_merge(BgvLandmarks *landmarks, const BgvLandmarks *others)
{
	BgvLandmarks before = *landmarks;

	for (int i = 0; i < others->count && landmarks->count < BGV_MAX_LANDMARKS;
		 i++)
	{
		if (!bgv_landmarks_cover(&before, others->items[i].block))
			landmarks->items[landmarks->count++] = others->items[i];
	}
}

bool
bgv_landmarks_cover(const BgvLandmarks *landmarks, BlockNumber block)
{
	for (int i = 0; i < landmarks->count; i++)
	{
		if (landmarks->items[i].block == block)
			return true;
	}
	return false;
}

bool
bgv_landmarks_show_descent(const BgvLandmarks *landmarks, const char *page,
						   BlockNumber block, BgvLayout layout)
{
	bool lacks_damage = false;
	Items items;

	if (!bgv_landmarks_cover(landmarks, block))
		return false;
	list_items(page, layout, &items);
	for (const BgvLandmark *landmark = landmarks->items;
		 landmark < landmarks->items + landmarks->count; landmark++)
	{
		bool of_damage = (landmark->hash & ONLY_IN_DAMAGE) != 0;

		if (landmark->block != block)
			continue;
		if (has_item(&items, landmark->hash))
			return !of_damage;
		lacks_damage |= of_damage;
	}
	return lacks_damage;
}

/* A heap page that has such a row has not been blank since the horizon. */
bool
bgv_page_has_row_before(const char *page, TransactionId horizon)
{
	int line_pointers = count_line_pointers(page);

	for (int i = 0; i < line_pointers && TransactionIdIsValid(horizon); i++)
	{
		const HeapTupleHeaderData *row =
			row_at(page, &bgv_page_header(page)->pd_linp[i]);

		/* A speculative insertion that was taken back has no xmin. */
		if (row != NULL && TransactionIdIsValid(row->t_choice.t_heap.t_xmin) &&
			(int32) (row->t_choice.t_heap.t_xmin - horizon) < 0)
			return true;
	}
	return false;
}
