/*
 * btree.c
 *	  Walks a B-tree from its root, and holds each page to its own order, to its
 *	  right neighbour and to its parent.  Runs in steps.
 *
 * The walk goes down and right as a scan does, so no split makes it miss an
 * entry.  It keeps a copy of each page on its way down, across sleeps too.
 * Those grow old, and raise doubts that the judges dismiss.
 *
 * A page that no downlink leads to is not a fault: splits and deletions take
 * two steps, and a crash can leave them half done for good.
 */
#include "postgres.h"

#include "deep/keys.h"
#include "deep/matches.h"
#include "deep/rowmap.h"
#include "deep/search.h"

typedef struct Frame
{
	BlockNumber block;
	int offset; /* of the downlink to take next */
	bool is_leftmost;
	PGAlignedBlock page;
} Frame;

typedef struct Walk
{
	BgvIndex *index;
	BgvMatcher matcher;
	int root_level;
	Frame *frames; /* one for each level, the root's first; NULL at the start */
	int depth;	   /* frames in use */
	BlockNumber pending; /* to be visited next, as frames[depth] */
	bool pending_is_leftmost;
	uint64 visits;

	/* The last leaf that had entries. */
	bool has_last_leaf;
	PGAlignedBlock last_leaf;
} Walk;

static bool
continues_last_leaf(BgvCheck *check, Walk *walk, const BgvEntry *entry)
{
	BgvEntry last;

	return walk->has_last_leaf &&
		   bgv_btree_read_entry(walk->index, walk->last_leaf.data,
								bgv_item_count(walk->last_leaf.data),
								&last) == NULL &&
		   bgv_compare_keys(check, walk->index, &last, entry) == 0;
}

/* With a walk, also hands each entry of a leaf to its matcher. */
static const char *
order_fault(BgvCheck *check, BgvIndex *index, BlockNumber block,
			const char *page, Walk *walk)
{
	BTPageOpaque opaque = bgv_btree_opaque(page);
	BgvEntry entries[2];
	const BgvEntry *last = NULL;
	const char *fault;
	int offset;

	for (offset = P_FIRSTDATAKEY(opaque); offset <= bgv_item_count(page);
		 offset++)
	{
		BgvEntry *entry = &entries[offset % 2];
		int order = -1;

		if ((fault = bgv_btree_read_entry(index, page, offset, entry)) != NULL)
			return fault;
		if (last != NULL)
			order = bgv_compare_keys(check, index, last, entry);
		if (order > 0 || (order == 0 && index->shape.tid_is_key &&
						  bgv_btree_compare_rows(last, entry) >= 0))
			return psprintf("entries %d and %d are out of order", offset - 1,
							offset);
		if (walk != NULL && P_ISLEAF(opaque))
			bgv_match_entry(check, &walk->matcher, block, entry,
							last != NULL
								? order == 0
								: continues_last_leaf(check, walk, entry));
		last = entry;
	}
	if (P_RIGHTMOST(opaque))
		return NULL;
	fault = bgv_btree_read_entry(index, page, P_HIKEY, &entries[offset % 2]);
	if (fault == NULL && last != NULL &&
		bgv_btree_compare(check, index, last, &entries[offset % 2]) > 0)
		return "the last entry is out of order with the page's high key";
	return fault;
}

/* Is the page's first key below this bound?  Its own faults are its own. */
static bool
begins_below(BgvCheck *check, BgvIndex *index, const char *page,
			 const BgvEntry *bound)
{
	BTPageOpaque opaque = bgv_btree_opaque(page);
	int offset = P_FIRSTDATAKEY(opaque) + (P_ISLEAF(opaque) ? 0 : 1);
	BgvEntry first;

	return !P_IGNORE(opaque) && offset <= bgv_item_count(page) &&
		   bgv_btree_read_entry(index, page, offset, &first) == NULL &&
		   bgv_btree_compare(check, index, bound, &first) >
			   (index->shape.tid_is_key ? -1 : 0);
}

/* Returns the page, if it is one that the walk can go on with. */
static const char *
read_at_level(BgvIndex *index, BlockNumber block, uint32 level)
{
	const char *page = bgv_btree_read_page(index, block);

	if (page != NULL && P_ISDELETED(bgv_btree_opaque(page)))
		index->subject.file.fault = "the page is deleted";
	else if (page != NULL && bgv_btree_opaque(page)->btpo_level != level)
		index->subject.file.fault = "the page is of another level";
	return index->subject.file.fault == NULL ? page : NULL;
}

static const char *
right_link_fault(BgvCheck *check, BgvIndex *index, BlockNumber block,
				 const char *page)
{
	BTPageOpaque opaque = bgv_btree_opaque(page);
	const char *right;
	const char *fault = NULL;
	BgvEntry high_key;

	if (P_RIGHTMOST(opaque))
		return NULL;
	right = read_at_level(index, opaque->btpo_next, opaque->btpo_level);
	if (right == NULL)
		fault = index->subject.file.fault;
	else if (bgv_btree_opaque(right)->btpo_prev != block ||
			 opaque->btpo_next == block)
		fault = "the left link does not lead back";

	/* A page that is being deleted has given its keys to its neighbour. */
	else if (!P_ISHALFDEAD(opaque) &&
			 (P_ISLEAF(opaque) || bgv_item_count(page) > P_FIRSTKEY) &&
			 bgv_btree_read_entry(index, page, P_HIKEY, &high_key) == NULL &&
			 begins_below(check, index, right, &high_key))
		fault = "the first entry is out of order with those before";
	return fault == NULL
			   ? NULL
			   : psprintf("its right link leads to block %u, where %s",
						  opaque->btpo_next, fault);
}

/* The key that the child of this downlink must not exceed, if there is one. */
static bool
upper_bound(const BgvIndex *index, const char *parent, int offset,
			BgvEntry *bound)
{
	bool is_last = offset == bgv_item_count(parent);

	return !(is_last && P_RIGHTMOST(bgv_btree_opaque(parent))) &&
		   bgv_btree_read_entry(index, parent, is_last ? P_HIKEY : offset + 1,
								bound) == NULL;
}

/* How the page's high key compares with the bound; none is the highest. */
static int
compare_end(BgvCheck *check, BgvIndex *index, const char *page,
			const BgvEntry *bound)
{
	BgvEntry high_key;

	if (P_RIGHTMOST(bgv_btree_opaque(page)))
		return 1;
	if (P_IGNORE(bgv_btree_opaque(page)) ||
		bgv_btree_read_entry(index, page, P_HIKEY, &high_key) != NULL)
		return -1;
	return bgv_btree_compare(check, index, &high_key, bound);
}

static const char *
downlink_fault(BgvCheck *check, BgvIndex *index, const char *parent, int offset)
{
	BTPageOpaque opaque = bgv_btree_opaque(parent);
	BlockNumber block = bgv_btree_downlink(parent, offset);
	const char *child = read_at_level(index, block, opaque->btpo_level - 1);
	const char *fault = NULL;
	BgvEntry bound;

	if (child == NULL)
		fault = index->subject.file.fault;
	else if (offset > P_FIRSTDATAKEY(opaque) &&
			 bgv_btree_read_entry(index, parent, offset, &bound) == NULL &&
			 begins_below(check, index, child, &bound))
		fault = "the first entry is out of order with the parent";
	else if (upper_bound(index, parent, offset, &bound) &&
			 compare_end(check, index, child, &bound) > 0)
		fault = "the high key is out of order with the parent";
	return fault == NULL ? NULL
						 : psprintf("a downlink leads to block %u, where %s",
									block, fault);
}

/* Every other left link is checked from the page that it should lead to. */
static const char *
left_link_fault(BgvIndex *index, BlockNumber block, const char *page)
{
	BTPageOpaque opaque = bgv_btree_opaque(page);
	const char *left;

	if (P_LEFTMOST(opaque))
		return NULL;
	left = read_at_level(index, opaque->btpo_prev, opaque->btpo_level);
	return left != NULL && bgv_btree_opaque(left)->btpo_next == block
			   ? NULL
			   : "its left link leads to no neighbour";
}

static const char *
root_fault(BgvIndex *index, BlockNumber block, uint32 level)
{
	const char *page = read_at_level(index, block, level);

	if (page == NULL)
		return psprintf("the root is block %u, where %s", block,
						index->subject.file.fault);
	return P_LEFTMOST(bgv_btree_opaque(page))
			   ? NULL
			   : psprintf("the root is block %u, which has a left link", block);
}

/* Searches begin at the fast root, and go right from it if it is deleted. */
static const char *
roots_fault(BgvIndex *index, BTMetaPageData *meta)
{
	const char *fault = bgv_btree_read_meta(index, meta);
	const char *fast_root;

	if (fault != NULL || meta->btm_root == P_NONE ||
		(fault = root_fault(index, meta->btm_root, meta->btm_level)) != NULL)
		return fault;
	fast_root = bgv_btree_read_page(index, meta->btm_fastroot);
	return fast_root != NULL && P_ISDELETED(bgv_btree_opaque(fast_root))
			   ? NULL
			   : root_fault(index, meta->btm_fastroot, meta->btm_fastlevel);
}

static const char *
in_block(BlockNumber block, const char *fault)
{
	return fault == NULL ? NULL : psprintf("block %u: %s", block, fault);
}

static const char *
judge_roots(BgvCheck *check, BgvDoubt *doubt)
{
	BTMetaPageData meta;

	return in_block(doubt->block, roots_fault(bgv_doubted_index(doubt), &meta));
}

static const char *
judge_page(BgvCheck *check, BgvDoubt *doubt)
{
	BgvIndex *index = bgv_doubted_index(doubt);
	const char *page = bgv_btree_read_page(index, doubt->block);
	const char *fault = NULL;

	/* What is wrong with a page as a whole is told of the link to it. */
	if (page == NULL || P_ISDELETED(bgv_btree_opaque(page)))
		return NULL;
	if (!P_ISHALFDEAD(bgv_btree_opaque(page)))
		fault = order_fault(check, index, doubt->block, page, NULL);
	if (fault == NULL)
		fault = right_link_fault(check, index, doubt->block, page);
	if (fault == NULL)
		fault = left_link_fault(index, doubt->block, page);
	return in_block(doubt->block, fault);
}

static const char *
judge_downlink(BgvCheck *check, BgvDoubt *doubt)
{
	BgvIndex *index = bgv_doubted_index(doubt);
	const char *page = bgv_btree_read_page(index, doubt->block);
	const char *fault = NULL;

	if (page == NULL || P_IGNORE(bgv_btree_opaque(page)) ||
		P_ISLEAF(bgv_btree_opaque(page)))
		return NULL;
	for (int offset = P_FIRSTDATAKEY(bgv_btree_opaque(page));
		 fault == NULL && offset <= bgv_item_count(page); offset++)
	{
		if (bgv_btree_downlink(page, offset) == doubt->other_block)
			fault = downlink_fault(check, index, page, offset);
	}
	return in_block(doubt->block, fault);
}

static void
begin_walk(BgvCheck *check, Walk *walk)
{
	BTMetaPageData meta = {0};

	(void) bgv_file_measure(&walk->index->subject.file);
	if (roots_fault(walk->index, &meta) != NULL)
		bgv_raise_doubt(check, (BgvDoubt){judge_roots, &walk->index->subject,
										  BTREE_METAPAGE});
	if (bgv_btree_read_meta(walk->index, &meta) != NULL)
		meta = (BTMetaPageData){0};
	walk->root_level = (int) meta.btm_level;
	walk->frames = MemoryContextAlloc(check->memory,
									  (walk->root_level + 1) * sizeof(Frame));
	walk->pending = meta.btm_root;
	walk->pending_is_leftmost = true;
}

/* Goes right if the page ends before its parent says, as after a split. */
static void
leave_page(BgvCheck *check, Walk *walk, int depth)
{
	const char *page = walk->frames[depth].page.data;
	const Frame *parent = &walk->frames[Max(depth - 1, 0)];
	BgvEntry bound;

	walk->pending = P_NONE;
	if (depth == 0 ||
		!upper_bound(walk->index, parent->page.data, parent->offset - 1,
					 &bound) ||
		compare_end(check, walk->index, page, &bound) < 0)
		walk->pending = bgv_btree_opaque(page)->btpo_next;
	walk->pending_is_leftmost = false;
	walk->depth = depth;
}

static void
visit_page(BgvCheck *check, Walk *walk)
{
	BgvIndex *index = walk->index;
	Frame *frame = &walk->frames[walk->depth];
	BlockNumber block = walk->pending;
	const char *page =
		read_at_level(index, block, walk->root_level - walk->depth);
	BTPageOpaque opaque;

	/* The link that led here has been doubted. */
	if (page == NULL)
	{
		walk->pending = P_NONE;
		return;
	}
	page = memcpy(frame->page.data, page, BLCKSZ);
	opaque = bgv_btree_opaque(page);
	frame->block = block;
	frame->offset = P_FIRSTDATAKEY(opaque);
	frame->is_leftmost = walk->pending_is_leftmost;
	if (P_ISLEAF(opaque))
		bgv_prefetch_marks(check, &walk->matcher, page);
	if ((!P_ISHALFDEAD(opaque) &&
		 order_fault(check, index, block, page, walk) != NULL) ||
		right_link_fault(check, index, block, page) != NULL ||
		(frame->is_leftmost && left_link_fault(index, block, page) != NULL))
		bgv_raise_doubt(check, (BgvDoubt){judge_page, &index->subject, block});
	index->subject.blocks_done = (BlockNumber) ++walk->visits;
	if (!P_ISLEAF(opaque))
	{
		walk->pending = P_NONE;
		walk->depth++;
		return;
	}
	leave_page(check, walk, walk->depth);
	if (index->is_unique && bgv_item_count(page) >= frame->offset)
	{
		memcpy(walk->last_leaf.data, page, BLCKSZ);
		walk->has_last_leaf = true;
	}
}

static void
take_downlink(BgvCheck *check, Walk *walk)
{
	Frame *frame = &walk->frames[walk->depth - 1];
	const char *page = frame->page.data;
	BlockNumber child;

	if (frame->offset > bgv_item_count(page))
	{
		leave_page(check, walk, walk->depth - 1);
		return;
	}
	child = bgv_btree_downlink(page, frame->offset);
	if (downlink_fault(check, walk->index, page, frame->offset) != NULL)
		bgv_raise_doubt(check, (BgvDoubt){judge_downlink, &walk->index->subject,
										  frame->block, .other_block = child});
	walk->pending = child;
	walk->pending_is_leftmost =
		frame->is_leftmost &&
		frame->offset == P_FIRSTDATAKEY(bgv_btree_opaque(page));
	frame->offset++;
}

static bool
walk_step(BgvCheck *check, void *state)
{
	Walk *walk = state;
	BgvFile *file = &walk->index->subject.file;

	do
	{
		if (walk->frames == NULL)
			begin_walk(check, walk);
		else if (walk->pending != P_NONE)
			visit_page(check, walk);
		else if (walk->depth > 0)
			take_downlink(check, walk);
		else
			return true;

		/* Copies of different ages can link up in a ring. */
		if (walk->visits > 2 * (uint64) file->blocks &&
			walk->visits > 2 * (uint64) bgv_file_measure(file))
		{
			bgv_note_outcome(&walk->index->subject, BGV_DEEP_BUSY);
			return true;
		}
	} while (!bgv_step_is_over(check));
	return false;
}

void
bgv_check_btree(BgvCheck *check, BgvIndex *index)
{
	Walk *walk = palloc0(sizeof(Walk));

	walk->index = walk->matcher.index = index;
	walk->matcher.marks = bgv_rowmap_marks_of(check->rows, index);
	if (bgv_run_steps(check, &index->subject, walk_step, walk))
		(void) bgv_run_steps(check, &index->subject, bgv_match_remaining_rows,
							 &walk->matcher);
	if (walk->frames != NULL)
		pfree(walk->frames);
	pfree(walk);
}
