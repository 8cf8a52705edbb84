/*
 * otherindex.c
 *	  Scans a hash, GiST, GIN, SP-GiST or BRIN index in the order of its file.
 *	  Each link must lead to what it says, each entry to a row, and GIN's keys
 *	  must be in order.  Runs in steps.
 */
#include "postgres.h"

#include "access/ginblock.h"

#include "page/links.h"
#include "deep/keys.h"
#include "deep/matches.h"
#include "deep/rowmap.h"

/* A page has no more, and a link that is followed adds at most one. */
#define MAX_LINKS (BLCKSZ / sizeof(BlockNumber))

typedef struct FileScan
{
	BgvCheck *check;
	BgvIndex *index;
	uint16 *marks;
	BlockNumber next;

	/* Of the page that is being taken apart. */
	BlockNumber block;
	bool rows_count;
	bool is_followed; /* its links are checked when the scan gets there */

	int link_count; /* still to be checked */
	BgvLink links[MAX_LINKS];
	uint64 followed;
} FileScan;

/* What a judge looks for on a page. */
typedef struct Search
{
	BgvDoubt *doubt;
	bool has_row;
	List *links;
} Search;

typedef struct GinKey
{
	int column;
	int category;
	BgvEntry entry;
} GinKey;

static const char *
read_gin_key(const BgvIndex *index, const char *page, int offset, GinKey *key)
{
	const char *fault = bgv_gin_entry_fault(
		page, offset, &index->shape, &key->entry, &key->column, &key->category);

	return fault != NULL ? fault
						 : bgv_entry_unpack(&index->shape.shapes[key->column],
											&key->entry);
}

static bool
gin_key_precedes(BgvCheck *check, BgvIndex *index, const GinKey *a,
				 const GinKey *b)
{
	if (a->column != b->column)
		return a->column < b->column;
	if (a->category != b->category || a->category != GIN_CAT_NORM_KEY)
		return a->category < b->category;
	return bgv_compare_values(check, index, a->column, a->entry.values[0],
							  b->entry.values[0]) < 0;
}

/* The page must outlast a read of the index. */
static const char *
gin_order_fault(BgvCheck *check, BgvIndex *index, const char *page)
{
	GinPageOpaque opaque = bgv_special_space(page);
	bool is_leaf = (opaque->flags & GIN_LEAF) != 0;
	const char *right;
	GinKey keys[2];
	int count;

	if (index->subject.file.layout != BGV_LAYOUT_GIN ||
		!bgv_is_gin_entry_page(page))
		return NULL;

	/* The last downlink of a level is not kept up to date. */
	count = bgv_item_count(page) - (is_leaf ? 0 : 1);
	for (int i = 1; i <= count; i++)
	{
		const char *fault = read_gin_key(index, page, i, &keys[i % 2]);

		if (fault != NULL)
			return fault;
		if (i > 1 &&
			!gin_key_precedes(check, index, &keys[1 - i % 2], &keys[i % 2]))
			return psprintf("entries %d and %d are out of order", i - 1, i);
	}
	if (!is_leaf || count == 0 || !BlockNumberIsValid(opaque->rightlink))
		return NULL;
	right = bgv_file_read(&index->subject.file, opaque->rightlink);
	if (right != NULL && bgv_is_gin_entry_page(right) &&
		bgv_item_count(right) > 0 &&
		read_gin_key(index, right, 1, &keys[1 - count % 2]) == NULL &&
		!gin_key_precedes(check, index, &keys[count % 2], &keys[1 - count % 2]))
		return "the last entry is out of order with the next page";
	return NULL;
}

static const char *
link_fault(BgvFile *file, const BgvLink *link)
{
	const char *target;

	if (link->fits == NULL)
		return link->target < file->blocks ||
					   link->target < bgv_file_measure(file)
				   ? NULL
				   : "the page is beyond the end of the file";
	target = bgv_file_read(file, link->target);
	if (target == NULL)
		return file->fault;
	return link->fits(link, target) ? NULL
									: "the page is not what the link says";
}

static void
search_link(const BgvLink *link, void *argument)
{
	Search *search = argument;

	if (link->target == search->doubt->other_block)
		search->links = lappend(
			search->links, memcpy(palloc(sizeof(*link)), link, sizeof(*link)));
}

static void
search_row(const ItemPointerData *tid, void *argument)
{
	Search *search = argument;

	search->has_row |=
		bgv_tid_number(tid) == bgv_tid_number(&search->doubt->tid);
}

/* Says why the doubted page cannot be taken apart, if it holds anything. */
static const char *
search_page(Search *search, const char **page)
{
	BgvDoubt *doubt = search->doubt;
	BgvFile *file = &doubt->subject->file;
	BgvLinkVisitor visitor = {search_link, search_row, search};

	*page = bgv_file_read(file, doubt->block);
	if (*page != NULL)
		return bgv_visit_links(*page, doubt->block, file->layout, &visitor);
	return bgv_file_page_is_empty(file) && doubt->block > 0 ? NULL
															: file->fault;
}

static const char *
judge_page(BgvCheck *check, BgvDoubt *doubt)
{
	Search search = {doubt};
	const char *page;
	const char *fault = search_page(&search, &page);

	if (fault == NULL && page != NULL)
		fault = gin_order_fault(check, bgv_doubted_index(doubt), page);
	return fault == NULL ? NULL : psprintf("block %u: %s", doubt->block, fault);
}

static const char *
judge_link(BgvCheck *check, BgvDoubt *doubt)
{
	Search search = {doubt};
	const char *page;
	ListCell *cell;

	(void) search_page(&search, &page);
	foreach(cell, search.links)
	{
		const char *fault = link_fault(&doubt->subject->file, lfirst(cell));

		if (fault != NULL)
			return psprintf("block %u: a link leads to block %u, where %s",
							doubt->block, doubt->other_block, fault);
	}
	return NULL;
}

static const char *
judge_entry(BgvCheck *check, BgvDoubt *doubt)
{
	Search search = {doubt};
	const char *page;

	(void) search_page(&search, &page);
	return search.has_row ? bgv_absent_row_fault(check, doubt) : NULL;
}

static void
note_link(const BgvLink *link, void *argument)
{
	FileScan *scan = argument;

	if (scan->link_count == MAX_LINKS ||
		(scan->is_followed && !link->leads_to_rows))
		return;
	scan->links[scan->link_count] = *link;
	scan->links[scan->link_count++].leads_to_rows &= scan->rows_count;
}

static void
screen_row(const ItemPointerData *tid, void *argument)
{
	FileScan *scan = argument;
	BgvCheck *check = scan->check;

	if (scan->rows_count &&
		bgv_row_seems_absent(
			check, bgv_rowmap_find(check->rows, scan->marks, tid), tid))
		bgv_raise_doubt(check, (BgvDoubt){judge_entry, &scan->index->subject,
										  scan->block, .tid = *tid});
}

static void
screen_page(FileScan *scan, BlockNumber block, bool is_followed)
{
	BgvFile *file = &scan->index->subject.file;
	BgvLinkVisitor visitor = {note_link, screen_row, scan};
	const char *page = bgv_file_read(file, block);
	PGAlignedBlock copy;
	bool is_sound = page == NULL && bgv_file_page_is_empty(file) && block > 0;

	if (page != NULL)
	{
		page = memcpy(copy.data, page, BLCKSZ);
		scan->block = block;
		scan->is_followed = is_followed;
		scan->rows_count =
			is_followed || !bgv_page_may_be_orphan(page, file->layout);
		is_sound = gin_order_fault(scan->check, scan->index, page) == NULL &&
				   bgv_visit_links(page, block, file->layout, &visitor) == NULL;
	}
	if (!is_sound)
		bgv_raise_doubt(scan->check,
						(BgvDoubt){judge_page, &scan->index->subject, block});
}

static void
screen_link(FileScan *scan)
{
	BgvFile *file = &scan->index->subject.file;
	BgvLink link = scan->links[--scan->link_count];

	if (link_fault(file, &link) != NULL)
		bgv_raise_doubt(scan->check,
						(BgvDoubt){judge_link, &scan->index->subject,
								   link.source, .other_block = link.target});

	/* The count ends links that go round. */
	else if (link.leads_to_rows && scan->followed++ < 2 * (uint64) file->blocks)
		screen_page(scan, link.target, true);
}

static bool
scan_step(BgvCheck *check, void *state)
{
	FileScan *scan = state;
	BgvFile *file = &scan->index->subject.file;

	do
	{
		if (scan->link_count > 0)
			screen_link(scan);
		else if (scan->next > 0 && scan->next >= file->blocks)
			return true;
		else
		{
			screen_page(scan, scan->next, false);
			scan->index->subject.blocks_done = ++scan->next;
		}
	} while (!bgv_step_is_over(check));
	return false;
}

void
bgv_check_other_index(BgvCheck *check, BgvIndex *index)
{
	FileScan *scan = palloc0(sizeof(FileScan));

	scan->check = check;
	scan->index = index;
	scan->marks = bgv_rowmap_marks_of(check->rows, index);
	(void) bgv_file_measure(&index->subject.file);
	(void) bgv_run_steps(check, &index->subject, scan_step, scan);
	pfree(scan);
}
