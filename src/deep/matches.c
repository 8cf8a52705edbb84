/*
 * matches.c
 *	  Each entry has its row, each live row its entry, and no two live rows a
 *	  unique key.  Runs in steps.
 *
 * Only live rows are held to a key: those whose insertion has committed, and
 * which nobody is deleting.  Their entries were made before that commit, and
 * nothing removes them.  The dead versions of a HOT chain that is older than
 * the index may have other keys, and vacuum may have taken any dead row's
 *entry.
 */
#include "postgres.h"

#include "deep/keys.h"
#include "deep/matches.h"
#include "deep/rowmap.h"
#include "deep/search.h"

#define TID_FORMAT "(%u,%u)"
#define TID_PARTS(tid) ItemPointerGetBlockNumberNoCheck(tid), (tid)->ip_posid

/* "mark" is what the row map has for it, if anything. */
bool
bgv_row_seems_absent(BgvCheck *check, const uint16 *mark,
					 const ItemPointerData *tid)
{
	BgvFile *heap = &check->table->heap.file;
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid);

	if (mark != NULL)
		return *mark == BGV_MARK_NO_ROW;
	return block >= heap->blocks && block >= bgv_file_measure(heap);
}

/*
 * For a judge that has seen an entry with doubt->tid.  Vacuum frees a line
 * pointer only after it has removed the entries.
 */
const char *
bgv_absent_row_fault(BgvCheck *check, BgvDoubt *doubt)
{
	BgvFile *heap = &check->table->heap.file;
	const char *page =
		bgv_file_read(heap, ItemPointerGetBlockNumberNoCheck(&doubt->tid));

	if (page != NULL ? bgv_is_chain_root(page, doubt->tid.ip_posid)
					 : !bgv_file_page_is_empty(heap))
		return NULL;
	doubt->index_fault = BGV_INDEX_FAULT_ABSENT_ROW;
	return psprintf("an entry in block %u points at row " TID_FORMAT
					", which the table does not have",
					doubt->block, TID_PARTS(&doubt->tid));
}

/* Is a deletion or an update of that chain's last row still undecided? */
bool
bgv_row_is_being_deleted(const char *page, const BgvRows *rows,
						 OffsetNumber root)
{
	const ItemIdData *item = bgv_item_at(page, root);
	int version = ItemIdIsRedirected(item) ? ItemIdGetRedirect(item) : root;

	for (int links = 0; links < rows->count && version >= FirstOffsetNumber &&
						version <= rows->count;
		 links++)
	{
		if (rows->fates[version] != BGV_ROW_DELETED ||
			!HeapTupleHeaderIsHotUpdated(bgv_row_at(page, version)))
			return rows->fates[version] == BGV_ROW_DELETING;
		version = bgv_row_at(page, version)->t_ctid.ip_posid;
	}
	return false;
}

/*
 * Is that row live, being deleted, or neither?  With "decode", a live one
 * becomes check->row.
 */
static BgvRowFate
find_row(BgvCheck *check, const ItemPointerData *tid, bool decode)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid);
	const char *page = bgv_file_read(&check->table->heap.file, block);
	BgvRows rows;

	if (page == NULL || !bgv_is_chain_root(page, tid->ip_posid) ||
		bgv_judge_rows(check, page, block, &rows) != NULL)
		return BGV_ROW_NONE;
	if (rows.live[tid->ip_posid] != InvalidOffsetNumber)
		return !decode || bgv_row_decode(check, page,
										 rows.live[tid->ip_posid]) == NULL
				   ? BGV_ROW_LIVE
				   : BGV_ROW_NONE;
	if (!bgv_row_is_being_deleted(page, &rows, tid->ip_posid))
		return BGV_ROW_NONE;
	check->met_deleting_row = true;
	return BGV_ROW_DELETING;
}

static bool
find_live_row(BgvCheck *check, const ItemPointerData *tid, bool decode)
{
	return find_row(check, tid, decode) == BGV_ROW_LIVE;
}

static bool
points_at(const BgvEntry *entry, const ItemPointerData *tid)
{
	for (int i = 0; i < entry->tid_count; i++)
	{
		if (bgv_tid_number(&entry->tids[i]) == bgv_tid_number(tid))
			return true;
	}
	return false;
}

/* Finds the next entry for that row on a leaf.  Start with an offset of 0. */
static bool
find_entry(BgvIndex *index, BlockNumber block, const ItemPointerData *tid,
		   int *offset, BgvEntry *entry)
{
	const char *page = bgv_btree_read_page(index, block);
	BTPageOpaque opaque;

	if (page == NULL || !P_ISLEAF(opaque = bgv_btree_opaque(page)) ||
		P_IGNORE(opaque))
		return false;
	for (*offset = Max(*offset + 1, P_FIRSTDATAKEY(opaque));
		 *offset <= bgv_item_count(page); ++*offset)
	{
		if (bgv_btree_entry_fault(page, *offset, &index->shape, entry) ==
				NULL &&
			!entry->is_dead && points_at(entry, tid))
			return bgv_entry_unpack(index->shape.shapes, entry) == NULL;
	}
	return false;
}

/* From here on, the index is checked without regard to its rows' keys. */
static bool
keys_turn_out_to_vary(BgvCheck *check, BgvIndex *index, bool only_predicate)
{
	if (!bgv_row_key_varies(check, index, only_predicate))
		return false;
	index->keys_unknown = true;
	bgv_note_outcome(&index->subject, BGV_DEEP_KEYS_VARY);
	return true;
}

static const char *
judge_entry(BgvCheck *check, BgvDoubt *doubt)
{
	BgvIndex *index = bgv_doubted_index(doubt);
	BgvEntry entry;
	BgvEntry key;
	int offset = 0;

	while (find_entry(index, doubt->block, &doubt->tid, &offset, &entry))
	{
		const char *fault = bgv_absent_row_fault(check, doubt);
		BgvKeyResult result;

		if (fault != NULL)
			return fault;
		if (!find_live_row(check, &doubt->tid, true))
			continue;
		result = bgv_row_key(check, index, &key);
		if (result == BGV_KEY_NOT_WANTED &&
			!keys_turn_out_to_vary(check, index, true))
			return psprintf("an entry in block %u points at row " TID_FORMAT
							", which fails the index's predicate",
							doubt->block, TID_PARTS(&doubt->tid));
		if (result == BGV_KEY_MADE &&
			!bgv_same_entry(check, index, &entry, &key) &&
			!keys_turn_out_to_vary(check, index, false))
			return psprintf("an entry in block %u points at row " TID_FORMAT
							", which has another key",
							doubt->block, TID_PARTS(&doubt->tid));
	}
	return NULL;
}

static const char *
judge_duplicate(BgvCheck *check, BgvDoubt *doubt)
{
	BgvIndex *index = bgv_doubted_index(doubt);
	BgvEntry entries[2];
	int offsets[2] = {0, 0};
	BgvRowFate fates[2];

	if (!find_entry(index, doubt->other_block, &doubt->other_tid, &offsets[0],
					&entries[0]) ||
		!find_entry(index, doubt->block, &doubt->tid, &offsets[1],
					&entries[1]) ||
		bgv_compare_keys(check, index, &entries[0], &entries[1]) != 0 ||
		(fates[0] = find_row(check, &doubt->other_tid, false)) ==
			BGV_ROW_NONE ||
		(fates[1] = find_row(check, &doubt->tid, false)) == BGV_ROW_NONE)
		return NULL;
	for (int i = 0; i < index->shape.key_columns; i++)
	{
		if (entries[0].nulls[i] && !index->nulls_are_equal)
			return NULL;
	}
	if (fates[0] != BGV_ROW_LIVE || fates[1] != BGV_ROW_LIVE)
	{
		check->unsettled_duplicates = index;
		return NULL;
	}
	doubt->index_fault = BGV_INDEX_FAULT_DUPLICATES;
	return psprintf("uniqueness is violated: rows " TID_FORMAT
					" and " TID_FORMAT " are both live, and have the same key",
					TID_PARTS(&doubt->other_tid), TID_PARTS(&doubt->tid));
}

static const char *
judge_absent_entry(BgvCheck *check, BgvDoubt *doubt)
{
	BgvIndex *index = bgv_doubted_index(doubt);
	BgvCursor cursor;
	BgvEntry entry;
	BgvEntry key;

	if (!find_live_row(check, &doubt->tid, true) ||
		bgv_row_key(check, index, &key) != BGV_KEY_MADE)
		return NULL;
	key.tids = &doubt->tid;
	key.tid_count = 1;
	bgv_btree_seek(check, index, &key, &cursor);
	while (bgv_btree_next(&cursor, &entry) &&
		   bgv_compare_keys(check, index, &entry, &key) == 0)
	{
		if (points_at(&entry, &doubt->tid))
			return NULL;
		if (index->shape.tid_is_key)
			break;
	}
	if (cursor.fault == bgv_search_too_long)
	{
		bgv_note_outcome(&index->subject, BGV_DEEP_TOO_SLOW);
		index->subject.is_finished = true;
		return NULL;
	}
	if (keys_turn_out_to_vary(check, index, false))
		return NULL;
	return psprintf("row " TID_FORMAT " has no entry%s%s",
					TID_PARTS(&doubt->tid),
					cursor.fault ? " that a search can reach: " : "",
					cursor.fault ? cursor.fault : "");
}

static bool
has_null_key(const BgvIndex *index, const BgvEntry *entry)
{
	return memchr(entry->nulls, true, index->shape.key_columns) != NULL;
}

/*
 * Outside the row map, the table is read only for a key that has several
 * entries.  So until a second comes, the first is the holder, live or not.
 */
static void
match_unique(BgvCheck *check, BgvMatcher *matcher, BlockNumber block,
			 const ItemPointerData *tid, const uint16 *mark)
{
	if (mark != NULL ? *mark <= BGV_MARK_NOT_LIVE
					 : matcher->has_holder && !find_live_row(check, tid, false))
		return;
	if (matcher->has_holder &&
		bgv_tid_number(&matcher->holder) != bgv_tid_number(tid))
		bgv_raise_doubt(check,
						(BgvDoubt){judge_duplicate, &matcher->index->subject,
								   block, .tid = *tid,
								   .other_block = matcher->holders_block,
								   .other_tid = matcher->holder});

	/* Such a row must not stand between two live ones. */
	if (matcher->has_holder && mark != NULL && *mark == BGV_MARK_DELETING)
		return;
	matcher->has_holder = true;
	matcher->holder = *tid;
	matcher->holders_block = block;
}

/* Each entry's mark is a cache miss, and this lets a leaf's misses overlap. */
void
bgv_prefetch_marks(const BgvCheck *check, const BgvMatcher *matcher,
				   const char *leaf)
{
	for (int offset = bgv_item_count(leaf); offset >= FirstOffsetNumber;
		 offset--)
		__builtin_prefetch(bgv_rowmap_find(check->rows, matcher->marks,
										   bgv_tuple_at(leaf, offset)),
						   1);
}

/* "repeats_key" says that the entry before had the same key. */
void
bgv_match_entry(BgvCheck *check, BgvMatcher *matcher, BlockNumber block,
				const BgvEntry *entry, bool repeats_key)
{
	const BgvRowMap *map = check->rows;
	BgvIndex *index = matcher->index;
	uint16 key_mark;
	bool must_be_unique;

	matcher->has_holder &= repeats_key;
	if (entry->is_dead)
		return;
	key_mark = bgv_rowmap_key_mark(map, bgv_key_hash(index, entry));
	must_be_unique = index->is_unique &&
					 (index->nulls_are_equal || !has_null_key(index, entry));
	for (const ItemPointerData *tid = entry->tids;
		 tid < entry->tids + entry->tid_count; tid++)
	{
		uint16 *mark = bgv_rowmap_find(map, matcher->marks, tid);

		if (mark != NULL)
			*mark &= ~BGV_MARK_AWAITED;
		if (mark != NULL &&
					(*mark >= BGV_MARK_FIRST_KEY || *mark == BGV_MARK_UNWANTED)
				? *mark != key_mark && !index->keys_unknown
				: bgv_row_seems_absent(check, mark, tid))
			bgv_raise_doubt(check, (BgvDoubt){judge_entry, &index->subject,
											  block, .tid = *tid});
		if (must_be_unique)
			match_unique(check, matcher, block, tid, mark);
	}
}

/* A step, for when every leaf has been matched. */
bool
bgv_match_remaining_rows(BgvCheck *check, void *state)
{
	BgvMatcher *matcher = state;
	const BgvRowMap *map = check->rows;

	while (matcher->next_block < map->count && !matcher->index->keys_unknown)
	{
		BlockNumber nth = matcher->next_block++;
		uint32 start = bgv_rowmap_start(map, nth);

		for (uint32 i = start; i < bgv_rowmap_start(map, nth + 1); i++)
		{
			BgvDoubt doubt;

			if (!(matcher->marks[i] & BGV_MARK_AWAITED))
				continue;
			doubt = (BgvDoubt){judge_absent_entry, &matcher->index->subject,
							   InvalidBlockNumber};
			ItemPointerSet(&doubt.tid, map->first + nth, i - start + 1);
			bgv_raise_doubt(check, doubt);
		}
		if (bgv_step_is_over(check))
			return false;
	}
	return true;
}
