/*
 * confirm.c
 *	  Confirms suspect pages (invariant 3).  Runs in readers, and again under
 *	  a relation lock in the process that records the finding.
 *
 * A bad read may be a torn read of a write in flight, and reading again proves
 * nothing, since the writer may be stalled halfway.  But a buffer is marked
 * for as long as it is being written.  Once that mark is gone, every write
 * that overlapped the last read has ended, and the next read must differ.  So
 * three identical bad reads, with that wait between them, are what is on disk.
 *
 * What is on disk may still be harmless: redo restores a torn page into its
 * buffer only.  So the dirty flag is sampled before each read.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "crc.h"
#include "io/buffers.h"
#include "io/walposition.h"
#include "page/mask.h"
#include "sweep/confirm.h"

#define IDENTICAL_READS 3
#define MAX_READS 8

typedef struct Watch
{
	bool pending;
	bool dirty;
	bool being_written;
	bool have_buffer;
	int identical;
	pg_crc32c crc;
} Watch;

/* For the states that can be damage. */
const BgvKind bgv_kind_of_state[] = {
	[BGV_PAGE_ZERO] = BGV_KIND_ZEROED_PAGE,
	[BGV_PAGE_BAD_CHECKSUM] = BGV_KIND_CHECKSUM,
	[BGV_PAGE_BAD_HEADER] = BGV_KIND_HEADER,
	[BGV_PAGE_BAD_STRUCTURE] = BGV_KIND_STRUCTURE,
	[BGV_PAGE_FUTURE_LSN] = BGV_KIND_FUTURE_LSN,
	[BGV_PAGE_STALE] = BGV_KIND_LOST_WRITE,
	[BGV_PAGE_CHANGED] = BGV_KIND_FINGERPRINT,
	[BGV_PAGE_UNREADABLE] = BGV_KIND_READ_ERROR,
	[BGV_PAGE_UNREAD] = BGV_KIND_READ_ERROR,
};

/*
 * Applies the rules that need nothing but the page, the end of WAL and the
 * witness.  If there is one, fills "prints".
 */
void
bgv_judge_chunk(BgvChunk *chunk, const BgvRules *rules,
				const BgvWitness *witness, BgvFingerprint *prints)
{
	static XLogRecPtr wal_end;
	BgvLayout layout = bgv_layout_of(rules, &chunk->fork);

	if (witness != NULL)
		bgv_judge_witnessed_pages(chunk->pages, chunk->first, chunk->count,
								  DataChecksumsEnabled(), layout, witness,
								  chunk->states, prints);
	else
		bgv_judge_pages(chunk->pages, chunk->first, chunk->count,
						DataChecksumsEnabled(), layout, chunk->states);
	for (int i = 0; i < chunk->count && rules->logged; i++)
	{
		const char *page = bgv_nth_page(chunk->pages, i);
		XLogRecPtr lsn = bgv_page_lsn(page);

		if (chunk->states[i] != BGV_PAGE_SOUND || lsn <= wal_end)
			continue;
		wal_end = bgv_wal_end();
		if (lsn > wal_end &&
			!bgv_page_may_precede_wal(page, chunk->first + i, layout))
			chunk->states[i] = BGV_PAGE_FUTURE_LSN;
	}
}

/* How many blocks from first to last one question can be about. */
int
bgv_question_limit(BlockNumber first, BlockNumber last)
{
	return Min(bgv_chunk_limit(first, last),
			   BGV_GROUP_PAGES - bgv_place_in_group(first));
}

static void
watch_buffer(const BgvChunk *chunk, int page, const BgvQuestion *question,
			 Watch *watch, char *buffer_copy)
{
	BgvBufferState state =
		bgv_buffer_await_write(&chunk->fork, chunk->first + page);

	watch->being_written = state == BGV_BUFFER_WRITING;
	if (state == BGV_BUFFER_DIRTY_UNLOGGED ||
		((state == BGV_BUFFER_DIRTY || watch->being_written) &&
		 !question->were_written))
		watch->dirty = true;

	/* Once a buffer is clean, the file is at least as new as that buffer. */
	watch->have_buffer = state == BGV_BUFFER_CLEAN && question->rules.logged &&
						 chunk->fork.fork == MAIN_FORKNUM &&
						 (question->states & BGV_STATE_BIT(BGV_PAGE_STALE)) &&
						 bgv_buffer_copy(&chunk->fork, chunk->first + page,
										 buffer_copy) == BGV_BUFFER_CLEAN;
}

static void
count_read(const BgvChunk *chunk, int page, Watch *watch)
{
	BgvPageState state = chunk->states[page];
	pg_crc32c crc = state;

	if (state != BGV_PAGE_UNREADABLE)
		crc ^= bgv_crc(bgv_nth_page(chunk->pages, page), BLCKSZ);
	if (state == BGV_PAGE_UNREAD || watch->being_written)
		watch->identical = 0;
	else
		watch->identical = crc == watch->crc ? watch->identical + 1 : 1;
	watch->crc = crc;
}

/* The answer's pages stay valid until the next call. */
void
bgv_confirm(const BgvFork *fork, BlockNumber first, int count,
			const BgvQuestion *question, BgvAnswer *answer)
{
	static char *pages;
	BgvChunk *chunk = &answer->chunk;
	Watch watches[BGV_CHUNK_PAGES];
	BgvFingerprint prints[BGV_CHUNK_PAGES];
	bool settled = false;

	if (pages == NULL)
	{
		MemoryContext callers_memory = MemoryContextSwitchTo(TopMemoryContext);

		/* The second half is for copies of buffers. */
		pages = bgv_chunk_buffer(2 * BGV_CHUNK_PAGES);
		MemoryContextSwitchTo(callers_memory);
	}
	bgv_chunk_init(chunk, fork, first, count, pages);
	for (int i = 0; i < count; i++)
		watches[i] = (Watch){.pending = true};

	for (int reads = 0; reads < MAX_READS && !settled; reads++)
	{
		for (int i = 0; i < count; i++)
		{
			if (watches[i].pending)
				watch_buffer(chunk, i, question, &watches[i],
							 bgv_nth_page(pages, BGV_CHUNK_PAGES + i));
		}
		CHECK_FOR_INTERRUPTS();
		bgv_chunk_read_part(chunk, 0, count, question->mode);
		bgv_judge_chunk(chunk, &question->rules, question->witness, prints);
		settled = true;
		for (int i = 0; i < count; i++)
		{
			Watch *watch = &watches[i];

			if (watch->pending && watch->have_buffer &&
				bgv_state_is_well_formed(chunk->states[i]) &&
				bgv_page_is_stale(bgv_nth_page(pages, i),
								  bgv_nth_page(pages, BGV_CHUNK_PAGES + i),
								  first + i, question->rules.layout))
				chunk->states[i] = BGV_PAGE_STALE;
			if (chunk->states[i] == BGV_PAGE_SOUND &&
				bgv_page_lsn(bgv_nth_page(pages, i)) < question->least_lsn)
				chunk->states[i] = BGV_PAGE_STALE;
			watch->pending &=
				(question->states & BGV_STATE_BIT(chunk->states[i])) != 0;
			if (!watch->pending)
				continue;
			count_read(chunk, i, watch);
			settled &= watch->identical >= IDENTICAL_READS;
		}
	}

	for (int i = 0; i < count; i++)
	{
		answer->is_stable[i] = watches[i].identical >= IDENTICAL_READS;
		if (!watches[i].pending)
			answer->verdicts[i] = BGV_DISMISSED;
		else if (watches[i].dirty)
			answer->verdicts[i] = BGV_AWAITS_WRITE;
		else
			answer->verdicts[i] =
				answer->is_stable[i] ? BGV_CONFIRMED : BGV_UNDECIDED;
	}
}
