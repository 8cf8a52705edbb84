/*
 * layout.c
 *	  For each built-in access method, the rules that one page must obey and
 *	  the bytes of it that WAL does not settle.  Pure functions.
 *
 * A rule must hold for every healthy page, also one that came through
 * pg_upgrade.  And the rules must cover all that the server's mask function
 * trusts, which is the header, the special space and, in a heap, every line
 * pointer that has a length.
 *
 * The server's masks blank the LSN, the checksum, the header's hints, the free
 * space, and the hints of their access method.  They are only tested on what
 * one release writes, so the masks here add what they miss.
 */
#include "postgres.h"

#include "access/brin_page.h"
#include "access/brin_tuple.h"
#include "access/brin_xlog.h"
#include "access/ginblock.h"
#include "access/ginxlog.h"
#include "access/gist.h"
#include "access/gistxlog.h"
#include "access/hash.h"
#include "access/hash_xlog.h"
#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/nbtxlog.h"
#include "access/spgist_private.h"
#include "access/spgxlog.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_class_d.h"
#include "commands/sequence.h"

#include "page/items.h"
#include "page/layout.h"

/* The server keeps this out of its headers. */
#define SEQUENCE_MAGIC 0x1717

#define UNKNOWN_FLAGS "the special space has flags that cannot occur"
#define FOREIGN_PAGE "the special space is not that of this kind of relation"
#define WRONG_LENGTH "an index tuple and its line pointer differ in length"
#define BAD_ARRAY "the line pointer array has an impossible length"

/* Judges one line pointer and what it points at. */
typedef const char *(*ItemRule)(const char *page, const ItemIdData *item);

static pg_attribute_always_inline const char *
items_fault(const char *page, ItemRule rule)
{
	const PageHeaderData *header = bgv_page_header(page);
	int items = bgv_item_count(page);
	const char *fault = NULL;

	if (header->pd_lower % sizeof(ItemIdData) != 0)
		return BAD_ARRAY;
	for (int i = 0; i < items && fault == NULL; i++)
		fault = rule(page, &header->pd_linp[i]);
	return fault;
}

static inline const char *
storage_fault(const char *page, const ItemIdData *item, size_t least_length)
{
	const PageHeaderData *header = bgv_page_header(page);

	if (item->lp_off < header->pd_upper ||
		item->lp_off + item->lp_len > header->pd_special)
		return "a line pointer reaches outside the page's tuple space";
	if (item->lp_off % MAXIMUM_ALIGNOF != 0)
		return "a line pointer is not aligned";
	if (item->lp_len < least_length)
		return "a tuple is shorter than its header";
	return NULL;
}

static inline const char *
index_item_fault(const char *page, const ItemIdData *item)
{
	const char *fault = storage_fault(page, item, sizeof(IndexTupleData));

	if (fault == NULL &&
		IndexTupleSize((IndexTuple) (page + item->lp_off)) != item->lp_len)
		return WRONG_LENGTH;
	return fault;
}

/* For the first page of an index, and any other that claims to be it. */
static const char *
metapage_fault(BlockNumber block, bool looks_right)
{
	if (block != 0)
		return "a page other than the first is a metapage";
	return looks_right ? NULL : "the first page is not this index's metapage";
}

static inline const char *
heap_item_fault(const char *page, const ItemIdData *item)
{
	const HeapTupleHeaderData *tuple;
	const char *fault;

	if (ItemIdIsRedirected(item) && (item->lp_off < FirstOffsetNumber ||
									 item->lp_off > bgv_item_count(page)))
		return "a line pointer redirects to one that does not exist";
	if (!ItemIdIsNormal(item))
		return ItemIdHasStorage(item) ? storage_fault(page, item, 0) : NULL;
	fault = storage_fault(page, item, SizeofHeapTupleHeader);
	if (fault != NULL)
		return fault;
	tuple = (const HeapTupleHeaderData *) (page + item->lp_off);
	if (tuple->t_hoff < SizeofHeapTupleHeader || tuple->t_hoff > item->lp_len ||
		tuple->t_hoff % MAXIMUM_ALIGNOF != 0)
		return "a tuple's header has an impossible length";
	return NULL;
}

static const char *
heap_fault(const char *page, BlockNumber block)
{
	return items_fault(page, heap_item_fault);
}

/*
 * heap_mask() is wrong both ways about t_infomask.  On a frozen row it keeps
 * HEAP_COMBOCID and HEAP_MOVED, which redo clears where the primary does not.
 * On other rows it blanks the bits that say whether xmax deleted the row or
 * only locked it, although every record that changes them carries them.
 */
static void
mask_heap(char *page, BlockNumber block)
{
	const uint16 logged = HEAP_XMAX_SHR_LOCK | HEAP_XMAX_LOCK_ONLY |
						  HEAP_XMAX_IS_MULTI | HEAP_UPDATED;
	HeapTupleHeader tuples[MaxOffsetNumber];
	uint16 kept[MaxOffsetNumber];
	int items = bgv_item_count(page);
	int count = 0;

	for (int i = 0; i < items; i++)
	{
		const ItemIdData *item = &bgv_page_header(page)->pd_linp[i];

		if (!ItemIdIsNormal(item))
			continue;
		tuples[count] = (HeapTupleHeader) (page + item->lp_off);
		kept[count] = tuples[count]->t_infomask & logged;
		count++;
	}
	heap_mask(page, block);
	for (int i = 0; i < count; i++)
	{
		tuples[i]->t_infomask &= ~(HEAP_COMBOCID | HEAP_MOVED);
		tuples[i]->t_infomask |= kept[i];
	}
}

static const char *
btree_fault(const char *page, BlockNumber block)
{
	const BTPageOpaqueData *opaque = bgv_special_space(page);

	if (block == BTREE_METAPAGE || P_ISMETA(opaque))
		return metapage_fault(
			block, P_ISMETA(opaque) &&
					   BTPageGetMeta((Page) page)->btm_magic == BTREE_MAGIC);

	/* A deleted page keeps a transaction ID in place of line pointers. */
	return P_ISDELETED(opaque) ? NULL : items_fault(page, index_item_fault);
}

/*
 * Redo builds the metapage anew, while the primary keeps what an older release
 * left in it: a shorter struct, and a count of rows that is no longer used.
 */
static void
mask_btree(char *page, BlockNumber block)
{
	if (block == BTREE_METAPAGE)
	{
		PageHeader header = (PageHeader) page;
		BTMetaPageData *meta = BTPageGetMeta(page);
		LocationIndex end = (char *) (meta + 1) - page;

		meta->btm_last_cleanup_num_heap_tuples = 0;
		header->pd_lower = Min(Max(header->pd_lower, end), header->pd_upper);
	}
	btree_mask(page, block);
}

/*
 * To grow an index, _hash_alloc_buckets() logs such a page and writes it at
 * once, with no flush of WAL.  A crash can then leave it ahead of WAL, which is
 * harmless: the server initializes it again, unread, before any use.
 */
static bool
hash_page_is_unused(const char *page)
{
	const HashPageOpaqueData *opaque = bgv_special_space(page);

	return (opaque->hasho_flag & LH_PAGE_TYPE) == LH_UNUSED_PAGE;
}

static const char *
hash_fault(const char *page, BlockNumber block)
{
	const HashPageOpaqueData *opaque = bgv_special_space(page);
	int type = opaque->hasho_flag & LH_PAGE_TYPE;

	if (block == HASH_METAPAGE || type == LH_META_PAGE)
		return metapage_fault(
			block, type == LH_META_PAGE &&
					   HashPageGetMeta((Page) page)->hashm_magic == HASH_MAGIC);

	/* Some releases left the special space of such a page zero. */
	if (type == LH_UNUSED_PAGE)
		return bgv_item_count(page) == 0 ? NULL : "an unused page has tuples";
	if (opaque->hasho_page_id != HASHO_PAGE_ID)
		return FOREIGN_PAGE;
	if (type == LH_BUCKET_PAGE || type == LH_OVERFLOW_PAGE)
		return items_fault(page, index_item_fault);
	return type == LH_BITMAP_PAGE ? NULL : UNKNOWN_FLAGS;
}

static const char *
gist_fault(const char *page, BlockNumber block)
{
	const GISTPageOpaqueData *opaque = bgv_special_space(page);

	if (opaque->gist_page_id != GIST_PAGE_ID)
		return FOREIGN_PAGE;
	if (opaque->flags & ~(F_LEAF | F_DELETED | F_TUPLES_DELETED |
						  F_FOLLOW_RIGHT | F_HAS_GARBAGE))
		return UNKNOWN_FLAGS;

	/* A deleted page keeps a transaction ID in place of line pointers. */
	return (opaque->flags & F_DELETED) ? NULL
									   : items_fault(page, index_item_fault);
}

/* When an insertion removes dead tuples, only redo sets F_TUPLES_DELETED. */
static void
mask_gist(char *page, BlockNumber block)
{
	gist_mask(page, block);
	GistPageGetOpaque(page)->flags &= ~F_TUPLES_DELETED;
}

/* The segments of a compressed leaf must end exactly at pd_lower. */
static const char *
gin_segments_fault(const char *page)
{
	size_t end = bgv_page_header(page)->pd_lower;
	size_t at = GinDataPageGetData((Page) page) - page;

	while (at + offsetof(GinPostingList, bytes) <= end)
		at += SizeOfGinPostingList((const GinPostingList *) (page + at));
	return at == end ? NULL : "a posting list does not end where its page says";
}

static const char *
gin_fault(const char *page, BlockNumber block)
{
	const GinPageOpaqueData *opaque = bgv_special_space(page);
	size_t item_size = (opaque->flags & GIN_LEAF) ? sizeof(ItemPointerData)
												  : sizeof(PostingItem);

	if (block == GIN_METAPAGE_BLKNO || (opaque->flags & GIN_META))
		return metapage_fault(block, opaque->flags == GIN_META);
	if (opaque->flags &
		~(GIN_DATA | GIN_LEAF | GIN_DELETED | GIN_LIST | GIN_LIST_FULLROW |
		  GIN_INCOMPLETE_SPLIT | GIN_COMPRESSED))
		return UNKNOWN_FLAGS;
	if (opaque->flags & GIN_DELETED)
		return NULL;
	if (!(opaque->flags & GIN_DATA))
		return items_fault(page, index_item_fault);
	if ((opaque->flags & GIN_LEAF) && (opaque->flags & GIN_COMPRESSED))
		return gin_segments_fault(page);

	/* Before 9.4, these pages did not keep pd_lower. */
	return opaque->maxoff * item_size <= GinDataPageMaxDataSize
			   ? NULL
			   : "a posting tree page counts more items than fit";
}

/* Live inner tuples keep their size in another place than all others. */
static inline const char *
spgist_item_fault(const char *page, const ItemIdData *item)
{
	const SpGistPageOpaqueData *opaque = bgv_special_space(page);
	const char *fault = storage_fault(page, item, sizeof(SpGistInnerTupleData));
	const SpGistInnerTupleData *inner;
	size_t size;

	if (fault != NULL)
		return fault;
	inner = (const SpGistInnerTupleData *) (page + item->lp_off);
	if (!(opaque->flags & SPGIST_LEAF) && inner->tupstate == SPGIST_LIVE)
		size = inner->size;
	else
		size = ((const SpGistLeafTupleData *) inner)->size;
	return size == item->lp_len ? NULL : WRONG_LENGTH;
}

static const char *
spgist_fault(const char *page, BlockNumber block)
{
	const SpGistPageOpaqueData *opaque = bgv_special_space(page);

	if (opaque->spgist_page_id != SPGIST_PAGE_ID)
		return FOREIGN_PAGE;
	if (block == SPGIST_METAPAGE_BLKNO || (opaque->flags & SPGIST_META))
		return metapage_fault(block,
							  opaque->flags == SPGIST_META &&
								  SpGistPageGetMeta((Page) page)->magicNumber ==
									  SPGIST_MAGIC_NUMBER);
	if (opaque->flags & ~(SPGIST_DELETED | SPGIST_LEAF | SPGIST_NULLS))
		return UNKNOWN_FLAGS;
	return items_fault(page, spgist_item_fault);
}

/*
 * In search of room, an insertion initializes empty pages for a new purpose,
 * without WAL, and may then leave them unused.
 */
static void
mask_spgist(char *page, BlockNumber block)
{
	spg_mask(page, block);
	if (!SpGistBlockIsFixed(block) && bgv_item_count(page) == 0)
		SpGistPageGetOpaque(page)->flags = 0;
}

/* The range map points at line pointers, so unused ones stay in the array. */
static inline const char *
brin_item_fault(const char *page, const ItemIdData *item)
{
	return ItemIdIsUsed(item) ? storage_fault(page, item, SizeOfBrinTuple)
							  : NULL;
}

static const char *
brin_fault(const char *page, BlockNumber block)
{
	const BrinMetaPageData *meta =
		(const BrinMetaPageData *) PageGetContents((Page) page);
	uint16 type = BrinPageType((Page) page);

	if (block == BRIN_METAPAGE_BLKNO || type == BRIN_PAGETYPE_META)
		return metapage_fault(block, type == BRIN_PAGETYPE_META &&
										 meta->brinMagic == BRIN_META_MAGIC);
	if (type == BRIN_PAGETYPE_REGULAR)
		return items_fault(page, brin_item_fault);
	return type == BRIN_PAGETYPE_REVMAP ? NULL : FOREIGN_PAGE;
}

static const char *
sequence_fault(const char *page, BlockNumber block)
{
	if (*(const uint32 *) bgv_special_space(page) != SEQUENCE_MAGIC)
		return FOREIGN_PAGE;
	if (bgv_item_count(page) != 1 ||
		!ItemIdIsNormal(&bgv_page_header(page)->pd_linp[0]))
		return "a sequence does not have exactly one row";
	return heap_fault(page, block);
}

const BgvLayoutInfo bgv_layouts[BGV_LAYOUTS] = {
	[BGV_LAYOUT_UNKNOWN] = {.first_logged_block = InvalidBlockNumber},
	[BGV_LAYOUT_HEAP] = {.access_method = HEAP_TABLE_AM_OID,
						 .fault = heap_fault,
						 .mask = mask_heap},
	[BGV_LAYOUT_BTREE] = {.access_method = BTREE_AM_OID,
						  .special_size = sizeof(BTPageOpaqueData),
						  .fault = btree_fault,
						  .mask = mask_btree},
	[BGV_LAYOUT_HASH] = {.access_method = HASH_AM_OID,
						 .special_size = sizeof(HashPageOpaqueData),
						 .fault = hash_fault,
						 .mask = hash_mask,
						 .may_precede_wal = hash_page_is_unused},
	[BGV_LAYOUT_GIST] = {.access_method = GIST_AM_OID,
						 .special_size = sizeof(GISTPageOpaqueData),
						 .fault = gist_fault,
						 .mask = mask_gist},
	[BGV_LAYOUT_GIN] = {.access_method = GIN_AM_OID,
						.special_size = sizeof(GinPageOpaqueData),
						.fault = gin_fault,
						.mask = gin_mask},

	/* The metapage notes where there was room lately, without WAL. */
	[BGV_LAYOUT_SPGIST] = {.access_method = SPGIST_AM_OID,
						   .special_size = sizeof(SpGistPageOpaqueData),
						   .first_logged_block = SPGIST_METAPAGE_BLKNO + 1,
						   .fault = spgist_fault,
						   .mask = mask_spgist},
	[BGV_LAYOUT_BRIN] = {.access_method = BRIN_AM_OID,
						 .special_size = sizeof(BrinSpecialSpace),
						 .fault = brin_fault,
						 .mask = brin_mask},

	/* One record covers many calls of nextval(). */
	[BGV_LAYOUT_SEQUENCE] = {.special_size = sizeof(uint32),
							 .first_logged_block = InvalidBlockNumber,
							 .fault = sequence_fault,
							 .mask = seq_mask},
};

/* The layout of the main fork of a relation with these pg_class columns. */
BgvLayout
bgv_layout_of_class(char relkind, Oid access_method)
{
	if (relkind == RELKIND_SEQUENCE)
		return BGV_LAYOUT_SEQUENCE;
	for (int i = 0; i < BGV_LAYOUTS && OidIsValid(access_method); i++)
	{
		if (bgv_layouts[i].access_method == access_method)
			return (BgvLayout) i;
	}
	return BGV_LAYOUT_UNKNOWN;
}
