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

/* The first blocks get this many, and further ones one each. */
#define LANDMARKS_PER_BLOCK 3
#define GENEROUS_LANDMARKS (4 * LANDMARKS_PER_BLOCK)

#define ONLY_IN_DAMAGE 0x1

typedef struct Items
{
	int count;
	BgvLandmark all[MaxOffsetNumber];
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
add_item(Items *items, uint32 hash, TransactionId xmax)
{
	items->all[items->count++] =
		(BgvLandmark){.hash = hash & ~ONLY_IN_DAMAGE, .xmax = xmax};
}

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
	add_item(items, hash, row->t_choice.t_heap.t_xmax);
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
					 hash_bytes((const unsigned char *) entry, item->lp_len),
					 InvalidTransactionId);
	}
}

static const BgvLandmark *
find_item(const Items *items, uint32 hash)
{
	for (int i = 0; i < items->count; i++)
	{
		if (items->all[i].hash == (hash & ~ONLY_IN_DAMAGE))
			return &items->all[i];
	}
	return NULL;
}

static void
list_insertions(const Items *in_good, const Items *in_damage, Items *lost)
{
	for (int i = 0; i < in_good->count; i++)
	{
		if (find_item(in_damage, in_good->all[i].hash) == NULL)
			add_item(lost, in_good->all[i].hash, InvalidTransactionId);
	}
}

/* Rows that the good copy has deleted, or already removed. */
static void
list_deletions(const Items *in_good, const Items *in_damage, Items *lost)
{
	for (const BgvLandmark *row = in_damage->all;
		 row < in_damage->all + in_damage->count; row++)
	{
		const BgvLandmark *now = find_item(in_good, row->hash);

		if (now == NULL || now->xmax != row->xmax)
			lost->all[lost->count++] = (BgvLandmark){
				.hash = row->hash | ONLY_IN_DAMAGE,
				.xmax = now != NULL ? now->xmax : InvalidTransactionId};
	}
}

static void
add_spread(BgvLandmarks *landmarks, BlockNumber block, const Items *items)
{
	int wanted =
		Min(items->count,
			landmarks->count < GENEROUS_LANDMARKS ? LANDMARKS_PER_BLOCK : 1);

	for (int i = 0; i < wanted; i++)
	{
		landmarks->items[landmarks->count] =
			items->all[(2 * i + 1) * items->count / (2 * wanted)];
		landmarks->items[landmarks->count++].block = block;
	}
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

static bool
read_last_value(const char *page, int64 *value)
{
	const ItemIdData *item = &bgv_page_header(page)->pd_linp[0];
	const HeapTupleHeaderData *row =
		count_line_pointers(page) > 0 ? row_at(page, item) : NULL;

	if (row == NULL || row->t_hoff + sizeof(*value) > item->lp_len)
		return false;
	memcpy(value, (const char *) row + row->t_hoff, sizeof(*value));
	return true;
}

/*
 * A sequence has one row, and changes it in place.  It has lost nothing if it
 * is as far as the good copy was.  Its landmarks are the halves of that value,
 * and the direction in which the damage lagged.
 */
static void
pick_position(BgvLandmarks *landmarks, const char *good, const char *damaged)
{
	int64 reached;
	int64 stale;

	if (landmarks->count > 0 || damaged == NULL ||
		!read_last_value(good, &reached) || !read_last_value(damaged, &stale) ||
		stale == reached)
		return;
	landmarks->items[0].hash = (uint32) ((uint64) reached >> 32);
	landmarks->items[1].hash = (uint32) reached;
	landmarks->items[2].hash = stale < reached;
	for (; landmarks->count < 3; landmarks->count++)
		landmarks->items[landmarks->count].block = 0;
}

static bool
has_reached_position(const BgvLandmarks *landmarks, const char *page)
{
	const BgvLandmark *parts = landmarks->items;
	int64 reached = (int64) ((uint64) parts[0].hash << 32 | parts[1].hash);
	int64 value;

	return landmarks->count == 3 && read_last_value(page, &value) &&
		   (parts[2].hash ? value >= reached : value <= reached);
}

/* While there is room.  "damaged" is NULL for a page that cannot be read. */
void
bgv_landmarks_pick(BgvLandmarks *landmarks, const char *good,
				   const char *damaged, BlockNumber block, BgvLayout layout)
{
	Items in_good;
	Items in_damage;
	Items lost = {0};

	if (landmarks->count == BGV_MAX_LANDMARKS ||
		bgv_landmarks_cover(landmarks, block))
		return;

	if (layout == BGV_LAYOUT_SEQUENCE)
	{
		pick_position(landmarks, good, damaged);
		return;
	}

	/* Whatever stems from such damage has lost nothing. */
	if (damaged != NULL && differ_only_in_hints(good, damaged, block, layout))
		damaged = NULL;
	list_items(good, layout, &in_good);
	list_items(damaged, layout, &in_damage);
	list_insertions(&in_good, &in_damage, &lost);
	if (lost.count == 0 && layout == BGV_LAYOUT_HEAP && damaged != NULL &&
		bgv_page_lsn(damaged) < bgv_page_lsn(good))
		list_deletions(&in_good, &in_damage, &lost);
	add_spread(landmarks, block, &lost);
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

/* "horizon" is the oldest transaction that ran when they were picked. */
bool
bgv_landmarks_show_descent(const BgvLandmarks *landmarks, const char *page,
						   BlockNumber block, BgvLayout layout,
						   TransactionId horizon)
{
	bool deleted_rows_are_gone = false;
	Items items;

	if (!bgv_landmarks_cover(landmarks, block))
		return false;
	if (layout == BGV_LAYOUT_SEQUENCE)
		return has_reached_position(landmarks, page);
	list_items(page, layout, &items);
	for (const BgvLandmark *landmark = landmarks->items;
		 landmark < landmarks->items + landmarks->count; landmark++)
	{
		bool of_damage = (landmark->hash & ONLY_IN_DAMAGE) != 0;
		const BgvLandmark *item =
			landmark->block == block ? find_item(&items, landmark->hash) : NULL;

		if (item != NULL)
			return !of_damage || (TransactionIdIsValid(item->xmax) &&
								  item->xmax == landmark->xmax);
		deleted_rows_are_gone |= landmark->block == block && of_damage;
	}

	/* An update of every row would remove them too, and keep them alive. */
	return deleted_rows_are_gone && bgv_page_has_row_before(page, horizon);
}

/* Then they are versions of one page. */
bool
bgv_pages_share_item(const char *a, const char *b, BgvLayout layout)
{
	Items in_a;
	Items in_b;

	list_items(a, layout, &in_a);
	list_items(b, layout, &in_b);
	for (int i = 0; i < in_a.count; i++)
	{
		if (find_item(&in_b, in_a.all[i].hash) != NULL)
			return true;
	}
	return false;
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
