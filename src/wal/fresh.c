/*
 * fresh.c
 *	  A round reads, in the order of a pass, each block of the map that a
 *	  checkpoint has written.  Runs in the sweeper.
 *
 * It only screens.  The sweeper has no catalog, so it goes by what the records
 * suggest of a file; the visitor that examines a suspect knows.
 */
#include "postgres.h"

#include "io/pipeline.h"
#include "state/store.h"
#include "state/suspects.h"
#include "wal/blockmap.h"
#include "wal/fresh.h"
#include "wal/freshgroups.h"

/* The places in the map that this round has yet to look at. */
static int next;
static int end;

void
bgv_round_begin(void)
{
	next = 0;
	end = bgv_map_tidy();
}

bool
bgv_round_is_over(void)
{
	return next >= end;
}

/* Returns the first of the pages from "page" on that is not bad. */
static int
screen_bad_pages(const BgvChunk *chunk, int page, const BgvRules *rules)
{
	BgvQuestion question = {.rules = *rules,
							.states = BGV_BAD_STATES,
							.mode = bgv_settings.read_mode};
	BlockNumber first = chunk->first + page;
	BgvAnswer answer;
	int count = 1;

	while (page + count < chunk->count &&
		   bgv_state_is_bad(chunk->states[page + count]))
		count++;
	bgv_confirm(&chunk->fork, first, count, &question, &answer);
	for (int i = 0; i < count; i++)
	{
		if (answer.verdicts[i] != BGV_DISMISSED &&
			!bgv_store_covers(&chunk->fork,
							  bgv_kind_of_state[answer.chunk.states[i]],
							  first + i))
			bgv_suspects_add(bgv_pass_suspects(),
							 &(BgvSuspect){.suspicion = BGV_SUSPECT_PAGES,
										   .fork = chunk->fork,
										   .first = first + i,
										   .last = first + i});
	}
	return page + count;
}

static void
screen(BgvChunk *chunk, int first_index, BgvWalTally *tally)
{
	BgvLayout layout = bgv_map_fork(bgv_map_block(first_index))->layout;
	BgvRules rules = {.layout = layout, .logged = layout != BGV_LAYOUT_UNKNOWN};

	bgv_judge_chunk(chunk, &rules, NULL, NULL);
	for (int i = 0; i < chunk->count;)
		i = bgv_state_is_bad(chunk->states[i])
				? screen_bad_pages(chunk, i, &rules)
				: i + 1;
	for (int i = 0; i < chunk->count; i++)
	{
		BgvFreshBlock *block = bgv_map_block(first_index + i);
		XLogRecPtr least_lsn = bgv_map_least_lsn(block);
		BgvPageState state = chunk->states[i];

		if (state == BGV_PAGE_SOUND &&
			bgv_page_lsn(bgv_nth_page(chunk->pages, i)) < least_lsn)
			state = BGV_PAGE_STALE;
		if (!XLogRecPtrIsInvalid(least_lsn) &&
			(state == BGV_PAGE_STALE || state == BGV_PAGE_ZERO ||
			 state == BGV_PAGE_ABSENT))
			bgv_doubt_page(first_index + i, state);
		else if (state != BGV_PAGE_UNREAD)
			bgv_map_settle(block);
		if (state == BGV_PAGE_SOUND && chunk->fork.fork == MAIN_FORKNUM &&
			bgv_settings.enabled)
			bgv_fresh_groups_note(&chunk->fork, block->block);
		tally->pages_verified +=
			state != BGV_PAGE_ABSENT && state != BGV_PAGE_UNREAD;
	}
}

/* Takes the next run of due blocks, and returns its length. */
static int
take_run(XLogRecPtr redo, int longest)
{
	const BgvFreshBlock *first = bgv_map_block(next);
	int count = 0;

	longest = Min(longest, bgv_chunk_limit(first->block, MaxBlockNumber));
	while (count < longest && next + count < end)
	{
		BgvFreshBlock *block = bgv_map_block(next + count);

		if (block->fork != first->fork ||
			block->block != first->block + count ||
			!bgv_map_advance(block, redo))
			break;
		count++;
	}
	next += Max(count, 1);
	return count;
}

/*
 * Verifies about "allowance" pages, and returns the cost.  The checkpoint that
 * began at "redo" has ended.  The pipeline is empty before and after.
 */
int
bgv_round_step(XLogRecPtr redo, int allowance, BgvLeaveOut leave_out,
			   BgvWalTally *tally)
{
	int cost = 0;

	while (cost < allowance && !bgv_round_is_over() && bgv_pipeline_has_room())
	{
		int index = next;
		const BgvFreshBlock *first = bgv_map_block(index);
		BgvSegment segment = {bgv_map_fork(first)->fork};
		int count = take_run(redo, allowance - cost);

		if (count == 0)
			continue;
		if (leave_out(&segment))
		{
			while (count-- > 0)
				bgv_map_settle(bgv_map_block(index++));
			continue;
		}
		bgv_pipeline_add(&segment.fork, first->block, count, index);
		cost += count + (index == 0 || first[-1].fork != first->fork);
	}
	while (bgv_pipeline_oldest() != NULL)
	{
		BgvRead *read = bgv_pipeline_take();

		screen(&read->chunk, read->file, tally);
	}
	return cost;
}
