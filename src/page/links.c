/*
 * links.c
 *	  Finds the links and the row pointers on a page of an index that is not a
 *	  B-tree.  The page's structure must be sound.  Pure functions.
 *
 * A link asks of its target only what the server changes in one WAL record
 * with the link itself, so it holds in mid-split and after a crash.
 */
#include "postgres.h"

#include "access/brin_page.h"
#include "access/brin_tuple.h"
#include "access/ginblock.h"
#include "access/gist.h"
#include "access/hash.h"
#include "access/spgist_private.h"
#include "port/pg_bitutils.h"

#include "page/items.h"
#include "page/links.h"

/* GIN packs a row pointer into a number, with this many bits of offset. */
#define GIN_OFFSET_BITS 11
#define GIN_MAX_DELTA_BITS 49

/* The flags that say what kind of page it is. */
#define GIN_KIND (GIN_DATA | GIN_DELETED | GIN_META | GIN_LIST)

typedef struct Visit
{
	const char *page;
	BlockNumber block;
	const BgvLinkVisitor *visitor;
} Visit;

static void
emit_link(const Visit *visit, BgvLink link)
{
	link.source = visit->block;
	visit->visitor->link(&link, visit->visitor->argument);
}

static void
emit_row(const Visit *visit, const ItemPointerData *tid)
{
	visit->visitor->row(tid, visit->visitor->argument);
}

static void
emit_rows_of_tuples(const Visit *visit)
{
	for (int offset = 1; offset <= bgv_item_count(visit->page); offset++)
	{
		if (!ItemIdIsDead(bgv_item_at(visit->page, offset)))
			emit_row(visit, bgv_tuple_at(visit->page, offset));
	}
}

static void
emit_downlinks(const Visit *visit, BgvLink link)
{
	for (int offset = 1; offset <= bgv_item_count(visit->page); offset++)
	{
		link.target = ItemPointerGetBlockNumberNoCheck(
			(ItemPointer) bgv_tuple_at(visit->page, offset));
		emit_link(visit, link);
	}
}

static bool
is_that_bucket(const BgvLink *link, const char *target)
{
	HashPageOpaque opaque = bgv_special_space(target);

	return (opaque->hasho_flag & LH_PAGE_TYPE) == LH_BUCKET_PAGE &&
		   opaque->hasho_bucket == link->expected;
}

static bool
continues_bucket(const BgvLink *link, const char *target)
{
	HashPageOpaque opaque = bgv_special_space(target);

	return (opaque->hasho_flag & LH_PAGE_TYPE) == LH_OVERFLOW_PAGE &&
		   opaque->hasho_bucket == link->expected &&
		   opaque->hasho_prevblkno == link->source;
}

static bool
is_hash_bitmap(const BgvLink *link, const char *target)
{
	HashPageOpaque opaque = bgv_special_space(target);

	return (opaque->hasho_flag & LH_PAGE_TYPE) == LH_BITMAP_PAGE;
}

static void
emit_bucket(const Visit *visit, const HashMetaPageData *meta, Bucket bucket)
{
	uint32 group = pg_ceil_log2_32(bucket + 1);
	uint32 phase = group;

	/* Later groups of buckets are allocated in several phases. */
	if (group >= HASH_SPLITPOINT_GROUPS_WITH_ONE_PHASE)
		phase = HASH_SPLITPOINT_GROUPS_WITH_ONE_PHASE +
				((group - HASH_SPLITPOINT_GROUPS_WITH_ONE_PHASE)
				 << HASH_SPLITPOINT_PHASE_BITS) +
				((bucket >> (group - HASH_SPLITPOINT_PHASE_BITS - 1)) &
				 HASH_SPLITPOINT_PHASE_MASK);
	emit_link(visit,
			  (BgvLink){.target = 1 + bucket +
								  (phase ? meta->hashm_spares[phase - 1] : 0),
						.fits = is_that_bucket,
						.expected = bucket});
}

static const char *
visit_hash(const Visit *visit)
{
	HashPageOpaque opaque = bgv_special_space(visit->page);
	const HashMetaPageData *meta = HashPageGetMeta((Page) visit->page);
	int type = opaque->hasho_flag & LH_PAGE_TYPE;

	if (type == LH_META_PAGE)
	{
		if (meta->hashm_nmaps > HASH_MAX_BITMAPS ||
			meta->hashm_maxbucket >= PG_INT32_MAX)
			return "the metapage counts more pages than can exist";
		emit_bucket(visit, meta, 0);
		emit_bucket(visit, meta, meta->hashm_maxbucket);
		for (uint32 i = 0; i < meta->hashm_nmaps; i++)
			emit_link(visit, (BgvLink){.target = meta->hashm_mapp[i],
									   .fits = is_hash_bitmap});
	}
	if (type != LH_BUCKET_PAGE && type != LH_OVERFLOW_PAGE)
		return NULL;
	if (BlockNumberIsValid(opaque->hasho_nextblkno))
		emit_link(visit, (BgvLink){.target = opaque->hasho_nextblkno,
								   .fits = continues_bucket,
								   .expected = opaque->hasho_bucket});
	emit_rows_of_tuples(visit);
	return NULL;
}

static bool
is_gist_child(const BgvLink *link, const char *target)
{
	return link->target != 0 && link->target != link->source &&
		   !GistPageIsDeleted((Page) target);
}

static const char *
visit_gist(const Visit *visit)
{
	GISTPageOpaque opaque = bgv_special_space(visit->page);

	if (opaque->flags & F_DELETED)
		return NULL;
	if (BlockNumberIsValid(opaque->rightlink))
		emit_link(visit, (BgvLink){.target = opaque->rightlink});
	if (opaque->flags & F_LEAF)
		emit_rows_of_tuples(visit);
	else
		emit_downlinks(visit, (BgvLink){.fits = is_gist_child});
	return NULL;
}

static bool
is_gin_kind(const BgvLink *link, const char *target)
{
	return link->target != link->source &&
		   (GinPageGetOpaque((Page) target)->flags & GIN_KIND) ==
			   link->expected;
}

/* After an unfinished split, a right link may lead to a deleted page. */
static bool
is_gin_data(const BgvLink *link, const char *target)
{
	return link->target != link->source;
}

bool
bgv_is_gin_entry_page(const char *page)
{
	return (GinPageGetOpaque((Page) page)->flags & GIN_KIND) == 0;
}

static void
emit_plain_rows(const Visit *visit, const char *list, int count)
{
	for (int i = 0; i < count; i++)
		emit_row(visit, (const ItemPointerData *) list + i);
}

/* Returns how many rows it has, or -1.  Its bytes must be inside the page. */
static int
emit_segment(const Visit *visit, const GinPostingList *segment)
{
	ItemPointerData tid = segment->first;
	uint64 number = (uint64) ItemPointerGetBlockNumberNoCheck(&tid)
						<< GIN_OFFSET_BITS |
					tid.ip_posid;
	uint64 delta = 0;
	int shift = 0;
	int count = 1;

	emit_row(visit, &tid);
	for (int i = 0; i < segment->nbytes; i++)
	{
		delta |= (uint64) (segment->bytes[i] & 0x7F) << shift;
		shift += 7;
		if ((segment->bytes[i] & 0x80) && shift < GIN_MAX_DELTA_BITS)
			continue;
		if (delta == 0)
			return -1;
		number += delta;
		BlockIdSet(&tid.ip_blkid, (BlockNumber) (number >> GIN_OFFSET_BITS));
		tid.ip_posid = number & ((1 << GIN_OFFSET_BITS) - 1);
		emit_row(visit, &tid);
		count++;
		delta = shift = 0;
	}
	return shift == 0 ? count : -1;
}

static bool
visit_gin_entry(const Visit *visit, IndexTuple tuple)
{
	size_t start = GinGetPostingOffset(tuple);
	const GinPostingList *segment;
	size_t room;

	if (GinIsPostingTree(tuple))
		emit_link(visit, (BgvLink){.target = GinGetPostingTree(tuple),
								   .fits = is_gin_kind,
								   .expected = GIN_DATA,
								   .leads_to_rows = true});
	if (GinIsPostingTree(tuple) || GinGetNPosting(tuple) == 0)
		return true;
	if (start > IndexTupleSize(tuple) || start % ALIGNOF_SHORT != 0)
		return false;
	segment = (const GinPostingList *) ((char *) tuple + start);
	room = IndexTupleSize(tuple) - start;
	if (GinItupIsCompressed(tuple))
		return room >= offsetof(GinPostingList, bytes) &&
			   room >= SizeOfGinPostingList(segment) &&
			   emit_segment(visit, segment) == GinGetNPosting(tuple);
	if (room < GinGetNPosting(tuple) * sizeof(ItemPointerData))
		return false;
	emit_plain_rows(visit, (const char *) segment, GinGetNPosting(tuple));
	return true;
}

/* The way to all rows of a posting tree is down its left edge, then right. */
static bool
visit_gin_data(const Visit *visit)
{
	GinPageOpaque opaque = bgv_special_space(visit->page);
	const char *data = GinDataPageGetData((Page) visit->page);
	const char *end = visit->page + bgv_page_header(visit->page)->pd_lower;
	bool is_leaf = (opaque->flags & GIN_LEAF) != 0;

	if (BlockNumberIsValid(opaque->rightlink))
		emit_link(visit, (BgvLink){.target = opaque->rightlink,
								   .fits = is_gin_data,
								   .leads_to_rows = is_leaf});
	for (int i = 0; !is_leaf && i < opaque->maxoff; i++)
		emit_link(visit, (BgvLink){.target = PostingItemGetBlockNumber(
									   (PostingItem *) data + i),
								   .fits = is_gin_kind,
								   .expected = GIN_DATA,
								   .leads_to_rows = i == 0});
	if (is_leaf && !(opaque->flags & GIN_COMPRESSED))
		emit_plain_rows(visit, data, opaque->maxoff);
	else if (is_leaf)
	{
		for (; data < end;
			 data += SizeOfGinPostingList((GinPostingList *) data))
		{
			if (emit_segment(visit, (const GinPostingList *) data) < 0)
				return false;
		}
	}
	return true;
}

/* Vacuum need not empty the pending list, so its rows are not judged. */
static const char *
visit_gin(const Visit *visit)
{
	GinPageOpaque opaque = bgv_special_space(visit->page);
	const GinMetaPageData *meta = GinPageGetMeta((Page) visit->page);
	int kind = opaque->flags & GIN_KIND;
	bool valid = true;

	if (kind == GIN_META)
	{
		BgvLink link = {.fits = is_gin_kind, .expected = GIN_LIST};

		emit_link(visit,
				  (BgvLink){.target = GIN_ROOT_BLKNO, .fits = is_gin_kind});
		if (BlockNumberIsValid(link.target = meta->head))
			emit_link(visit, link);
		if (BlockNumberIsValid(link.target = meta->tail))
			emit_link(visit, link);
	}
	else if (kind == GIN_DATA)
		valid = visit_gin_data(visit);
	else if (!(kind & GIN_DELETED) && BlockNumberIsValid(opaque->rightlink))
		emit_link(visit, (BgvLink){.target = opaque->rightlink,
								   .fits = kind == 0 ? is_gin_kind : NULL});
	if (kind == 0 && !(opaque->flags & GIN_LEAF))
		emit_downlinks(visit, (BgvLink){.fits = is_gin_kind});
	else if (kind == 0)
	{
		for (int i = 1; valid && i <= bgv_item_count(visit->page); i++)
			valid = visit_gin_entry(visit, bgv_tuple_at(visit->page, i));
	}
	return valid ? NULL : "a list of rows cannot be decoded";
}

static bool
has_spgist_tuple(const BgvLink *link, const char *target)
{
	return link->target != SPGIST_METAPAGE_BLKNO &&
		   link->offset >= FirstOffsetNumber &&
		   link->offset <= bgv_item_count(target);
}

static bool
visit_spgist_inner(const Visit *visit, SpGistInnerTuple inner)
{
	size_t at = SGITHDRSZ + inner->prefixSize;

	for (int i = 0; i < inner->nNodes; i++)
	{
		IndexTuple node;

		if (at % MAXIMUM_ALIGNOF != 0 || at + sizeof(*node) > inner->size)
			return false;
		node = (IndexTuple) ((char *) inner + at);
		if (IndexTupleSize(node) < sizeof(*node))
			return false;
		if (ItemPointerIsValid(&node->t_tid))
			emit_link(visit,
					  (BgvLink){.target = ItemPointerGetBlockNumberNoCheck(
									&node->t_tid),
								.fits = has_spgist_tuple,
								.offset = node->t_tid.ip_posid});
		at += IndexTupleSize(node);
	}
	return at <= inner->size;
}

static const char *
visit_spgist(const Visit *visit)
{
	SpGistPageOpaque opaque = bgv_special_space(visit->page);

	if (opaque->flags & (SPGIST_META | SPGIST_DELETED))
		return NULL;
	for (int offset = 1; offset <= bgv_item_count(visit->page); offset++)
	{
		SpGistLeafTuple leaf = bgv_tuple_at(visit->page, offset);

		if (leaf->tupstate != SPGIST_LIVE)
			continue;
		if (!(opaque->flags & SPGIST_LEAF))
		{
			if (!visit_spgist_inner(visit, (SpGistInnerTuple) leaf))
				return "an inner tuple's nodes do not fit in it";
		}
		else if (leaf->size < sizeof(SpGistLeafTupleData))
			return "a leaf tuple is shorter than its header";
		else
			emit_row(visit, &leaf->heapPtr);
	}
	return NULL;
}

static bool
is_range_map(const BgvLink *link, const char *target)
{
	return BRIN_IS_REVMAP_PAGE((Page) target);
}

static bool
has_brin_summary(const BgvLink *link, const char *target)
{
	return BRIN_IS_REGULAR_PAGE((Page) target) &&
		   link->offset <= bgv_item_count(target) &&
		   ItemIdIsUsed(bgv_item_at(target, link->offset));
}

static const char *
visit_brin(const Visit *visit)
{
	const char *contents = PageGetContents((Page) visit->page);
	const BrinMetaPageData *meta = (const BrinMetaPageData *) contents;
	const ItemPointerData *map = (const ItemPointerData *) contents;

	if (BRIN_IS_META_PAGE((Page) visit->page) && meta->lastRevmapPage > 0)
		emit_link(visit, (BgvLink){.target = meta->lastRevmapPage,
								   .fits = is_range_map});
	if (!BRIN_IS_REVMAP_PAGE((Page) visit->page))
		return NULL;
	for (size_t i = 0; i < REVMAP_PAGE_MAXITEMS; i++)
	{
		if (map[i].ip_posid != InvalidOffsetNumber)
			emit_link(
				visit,
				(BgvLink){.target = ItemPointerGetBlockNumberNoCheck(&map[i]),
						  .fits = has_brin_summary,
						  .offset = map[i].ip_posid});
	}
	return NULL;
}

/* Says why the page cannot be taken apart, or returns NULL. */
const char *
bgv_visit_links(const char *page, BlockNumber block, BgvLayout layout,
				const BgvLinkVisitor *visitor)
{
	static const char *(*const visits[BGV_LAYOUTS])(const Visit *) = {
		[BGV_LAYOUT_HASH] = visit_hash, [BGV_LAYOUT_GIST] = visit_gist,
		[BGV_LAYOUT_GIN] = visit_gin,	[BGV_LAYOUT_SPGIST] = visit_spgist,
		[BGV_LAYOUT_BRIN] = visit_brin,
	};
	Visit visit = {page, block, visitor};

	return visits[layout] != NULL ? visits[layout](&visit) : NULL;
}

/*
 * A crash or an error can leave a GIN posting tree that no entry points at.
 * Vacuum never sees it, so its row pointers go stale, and harm nobody.
 */
bool
bgv_page_may_be_orphan(const char *page, BgvLayout layout)
{
	return layout == BGV_LAYOUT_GIN && GinPageIsData((Page) page);
}
