/*
 * reader.c
 *	  Reads pages for the deep checks, with no relation lock, and brings nothing
 *	  into shared buffers or the OS cache.  Runs in a visitor or a session.
 *
 * A screen reads ahead and keeps its copies, so what it sees is of many
 * moments, and can only raise a doubt.  Inside a "view" each page is read
 * afresh, and again at the end.  If none has changed, there was one moment at
 * which all were as they were seen.  That is what holding all their locks
 * would give, and it cannot deadlock, prune a page or set a hint.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "compat.h"
#include "page/structure.h"
#include "io/buffers.h"
#include "io/pipeline.h"
#include "deep/reader.h"

#define RUN_PAGES Min(64, BGV_CHUNK_PAGES)
#define SHORTEST_RUN 4

/* A read this soon after the last continues it. */
#define LARGEST_GAP 4

/* What a read of one page elsewhere in the file costs, as it is a seek. */
#define LONE_PAGE_COST 4

/* A torn read does not repeat this often. */
#define REREADS 3

typedef struct ViewedPage
{
	BgvFork fork;
	BlockNumber block;
	BgvPageState state;
	const char *fault;
	PGAlignedBlock page;
} ViewedPage;

static const char zero_fault[] = "the page is zero";
static const char absent_fault[] = "the page is beyond the end of the file";

static BgvBudget *my_budget;
static int64 cost;
static bool in_view;
static List *view;

/* Call at the start of each step, as an error may have ended the last. */
void
bgv_reader_begin(BgvBudget *budget)
{
	bgv_pipeline_discard();
	my_budget = budget;
	cost = 0;
	in_view = false;
}

/* Of the reads since bgv_reader_begin(). */
int64
bgv_reader_cost(void)
{
	return cost;
}

/* Its copies are kept in the current memory context. */
void
bgv_file_init(BgvFile *file, const BgvFork *fork, BgvLayout layout)
{
	*file = (BgvFile){
		.fork = *fork, .layout = layout, .memory = CurrentMemoryContext};
}

BlockNumber
bgv_file_measure(BgvFile *file)
{
	BgvSegment segment = {.fork = file->fork};

	while (bgv_stat_segment(&segment) == 0 && segment.blocks >= RELSEG_SIZE)
		segment.segno++;
	cost++;
	return file->blocks = bgv_segment_start(&segment) + segment.blocks;
}

static const char *
fault_of(const BgvFile *file, BlockNumber block, BgvPageState state,
		 const char *page)
{
	if (state == BGV_PAGE_ZERO)
		return zero_fault;
	if (state == BGV_PAGE_ABSENT)
		return absent_fault;
	if (state != BGV_PAGE_SOUND && state != BGV_PAGE_BAD_HEADER)
		return "the page cannot be read";
	return bgv_header_is_sane(page)
			   ? bgv_structure_fault(page, block, file->layout)
			   : "the page's header is invalid";
}

static bool
is_unreadable(BgvPageState state)
{
	return state != BGV_PAGE_SOUND && state != BGV_PAGE_ZERO &&
		   state != BGV_PAGE_ABSENT;
}

static BgvPageState
read_current(const BgvFork *fork, BlockNumber block, char *page)
{
	BgvPageState state = bgv_current_page(fork, block, page);

	for (int i = 0; i < REREADS && is_unreadable(state); i++)
	{
		(void) bgv_buffer_await_write(fork, block);
		state = bgv_current_page(fork, block, page);
	}
	return state;
}

/* What the OS cache has need not come from the medium: the sweep reads that. */
static void
read_from_file(BgvChunk *chunk)
{
	if (bgv_settings.read_mode == BGV_READ_DIRECT &&
		chunk->count >= SHORTEST_RUN &&
		!bgv_page_is_cached(&chunk->fork, chunk->first))
	{
		const BgvRead *read;

		bgv_pipeline_add(&chunk->fork, chunk->first, chunk->count, 0);
		read = bgv_pipeline_take();
		if (read->latency_ms > 0)
			bgv_budget_note_latency(my_budget, read->latency_ms);
		memcpy(chunk->pages, read->chunk.pages, (size_t) chunk->count * BLCKSZ);
		memcpy(chunk->states, read->chunk.states, sizeof(chunk->states));
	}
	else
		bgv_chunk_read_part(chunk, 0, chunk->count, BGV_READ_CACHED);
	bgv_judge_pages(chunk->pages, chunk->first, chunk->count,
					DataChecksumsEnabled(), BGV_LAYOUT_UNKNOWN, chunk->states);
}

static void
release_window(BgvWindow *window)
{
	if (window->capacity > 0)
	{
		pfree(window->pages);
		pfree(window->faults);
	}
	*window = (BgvWindow){0};
}

/*
 * Buffers are looked for before the file is read.  The other way round, a
 * page could be written and evicted in between, and the copy be out of date.
 * Returns whether the file was read.
 */
static bool
fill_window(BgvFile *file, BgvWindow *window, BlockNumber first, int count)
{
	bool has_buffer[BGV_CHUNK_PAGES];
	bool all_buffered = true;
	BgvChunk chunk;

	window->count = 0;
	if (window->capacity < count)
	{
		release_window(window);
		window->pages =
			MemoryContextAlloc(file->memory, (size_t) count * BLCKSZ);
		window->faults =
			MemoryContextAlloc(file->memory, count * sizeof(char *));
		window->capacity = count;
	}
	for (int i = 0; i < count; i++)
	{
		has_buffer[i] = bgv_buffer_find(&file->fork, first + i) >= 0;
		all_buffered &= has_buffer[i];
	}
	bgv_chunk_init(&chunk, &file->fork, first, count, window->pages);
	if (!all_buffered)
		read_from_file(&chunk);
	for (int i = 0; i < count; i++)
	{
		char *page = bgv_nth_page(window->pages, i);
		BgvPageState state = chunk.states[i];

		if (has_buffer[i] || is_unreadable(state))
			state = read_current(&file->fork, first + i, page);
		window->faults[i] = fault_of(file, first + i, state, page);
	}
	window->first = first;
	window->count = count;
	cost += count;
	return !all_buffered;
}

static bool
has_block(const BgvWindow *window, BlockNumber block)
{
	return block - window->first < (BlockNumber) window->count;
}

/* Reads ahead ever further for as long as the reads are in order. */
static BgvWindow *
window_with(BgvFile *file, BlockNumber block)
{
	BgvWindow *lone = &file->lone[block % BGV_LONE_PAGES];
	BgvWindow *run = &file->run;
	int count = 0;

	if (has_block(run, block))
		return run;
	if (has_block(lone, block))
		return lone;
	if (block - (run->first + run->count) <= LARGEST_GAP)
		count = Max(run->count * 2, SHORTEST_RUN);
	else if (block - file->after_lone <= 1)
		count = SHORTEST_RUN;
	if (count > 0 && block < file->blocks)
	{
		count = Min(count, bgv_chunk_limit(block, file->blocks - 1));
		count = Min(count, bgv_budget_allowance(my_budget));
		(void) fill_window(file, run, block, Max(Min(count, RUN_PAGES), 1));
		return run;
	}
	file->after_lone = block + 1;
	if (fill_window(file, lone, block, 1))
		cost += LONE_PAGE_COST - 1;
	return lone;
}

static const ViewedPage *
view_page(const BgvFile *file, BlockNumber block)
{
	ViewedPage *viewed;

	for (int i = list_length(view) - 1; i >= 0; i--)
	{
		viewed = list_nth(view, i);
		if (viewed->block == block &&
			bgv_fork_compare(&viewed->fork, &file->fork) == 0)
			return viewed;
	}
	viewed = palloc(sizeof(ViewedPage));
	viewed->fork = file->fork;
	viewed->block = block;
	viewed->state = read_current(&file->fork, block, viewed->page.data);
	viewed->fault = fault_of(file, block, viewed->state, viewed->page.data);
	view = lappend(view, viewed);
	cost++;
	return viewed;
}

/*
 * Returns a page whose structure is sound, or NULL with file->fault set.
 * Outside a view, the page lasts only until the next read of this file.
 */
const char *
bgv_file_read(BgvFile *file, BlockNumber block)
{
	const char *page;

	if (in_view)
	{
		const ViewedPage *viewed = view_page(file, block);

		file->fault = viewed->fault;
		page = viewed->page.data;
	}
	else
	{
		const BgvWindow *window = window_with(file, block);

		file->fault = window->faults[block - window->first];
		page = bgv_nth_page(window->pages, block - window->first);
	}
	return file->fault == NULL ? page : NULL;
}

/* Did the last read find a zero page, or none? */
bool
bgv_file_page_is_empty(const BgvFile *file)
{
	return file->fault == zero_fault || file->fault == absent_fault;
}

/* Drops the copies, as they have proved to be out of date. */
void
bgv_file_forget(BgvFile *file)
{
	file->run.count = 0;
	for (int i = 0; i < BGV_LONE_PAGES; i++)
		file->lone[i].count = 0;
}

/* Also frees their memory. */
void
bgv_file_release(BgvFile *file)
{
	release_window(&file->run);
	for (int i = 0; i < BGV_LONE_PAGES; i++)
		release_window(&file->lone[i]);
}

/* The view's pages are kept in the current memory context. */
void
bgv_view_begin(void)
{
	in_view = true;
	view = NIL;
}

BgvViewState
bgv_view_end(void)
{
	/* Redo may change the pages of one record one at a time. */
	XLogRecPtr replayed =
		RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : PG_UINT64_MAX;
	PGAlignedBlock again;
	ListCell *cell;

	in_view = false;
	foreach(cell, view)
	{
		const ViewedPage *viewed = lfirst(cell);
		BgvPageState state =
			read_current(&viewed->fork, viewed->block, again.data);

		if (is_unreadable(viewed->state) && is_unreadable(state))
			return BGV_VIEW_UNREADABLE;
		if (state != viewed->state ||
			(state == BGV_PAGE_SOUND &&
			 (memcmp(again.data, viewed->page.data, BLCKSZ) != 0 ||
			  bgv_page_lsn(again.data) > replayed)))
			return BGV_VIEW_CHANGED;
	}
	return BGV_VIEW_STABLE;
}
