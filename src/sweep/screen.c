/*
 * screen.c
 *	  Sorts the pages of a chunk into healthy ones and suspects.  Runs in every
 *	  reader.  Healthy pages pass with no lock, pin or transaction
 *	  (invariant 1).
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "io/buffers.h"
#include "page/mask.h"
#include "page/vismap.h"
#include "state/store.h"
#include "sweep/scan.h"

/* A run that reaches the edge of its chunk waits this long for its rest. */
#define GROWTH_PAUSE_MS 1000

typedef enum Mark
{
	HEALTHY,
	BAD,
	ZERO,
	ZERO_WITH_HISTORY
} Mark;

/* Adjacent pages of a chunk that have the same mark. */
typedef struct Run
{
	int start;
	int end;
	Mark mark;
} Run;

/* One page of the visibility map as its file has it, which may lag. */
typedef struct MapPage
{
	BlockNumber block;
	bool sound;
	PGAlignedBlock page;
} MapPage;

static bool
map_marks(MapPage *map, const BgvFork *heap, BlockNumber block)
{
	if (map->block != block / BGV_VM_BLOCKS_PER_PAGE)
	{
		BgvFork fork = bgv_other_fork(heap, VISIBILITYMAP_FORKNUM);

		map->block = block / BGV_VM_BLOCKS_PER_PAGE;
		map->sound = bgv_read_page(&fork, map->block, BGV_READ_CACHED,
								   map->page.data) == BGV_PAGE_SOUND;
	}
	return map->sound && bgv_vm_is_set(map->page.data, block);
}

static void
mark_pages(BgvScan *scan, const BgvPlanFile *file, BgvChunk *chunk, Mark *marks)
{
	bool main_fork = chunk->fork.fork == MAIN_FORKNUM;
	MapPage map;

	map.block = InvalidBlockNumber;
	map.sound = false;
	for (int i = 0; i < chunk->count; i++)
	{
		BlockNumber block = chunk->first + i;
		const char *buffer = NULL;

		if (main_fork && file->rules.logged)
			buffer = bgv_resident_page(&scan->residents, scan->plan, file,
									   file->position + block % RELSEG_SIZE);
		if (buffer != NULL && chunk->states[i] == BGV_PAGE_SOUND &&
			bgv_page_is_stale(bgv_nth_page(chunk->pages, i), buffer, block,
							  file->rules.layout))
			chunk->states[i] = BGV_PAGE_STALE;

		marks[i] = bgv_state_is_bad(chunk->states[i]) ? BAD : HEALTHY;
		if (chunk->states[i] == BGV_PAGE_ZERO && main_fork)
		{
			if (bgv_plan_has_history(file) &&
				bgv_seen_had_data(&file->known.seen, block % RELSEG_SIZE))
				marks[i] = ZERO_WITH_HISTORY;
			else if ((block == 0 && file->rules.never_empty) ||
					 (buffer != NULL && !bgv_page_is_blank(buffer)) ||
					 (file->rules.layout == BGV_LAYOUT_HEAP &&
					  map_marks(&map, &chunk->fork, block)))
				marks[i] = ZERO;
		}

		/* Open findings are looked after by the recheck. */
		if (marks[i] != HEALTHY &&
			bgv_store_covers(&chunk->fork, bgv_kind_of_state(chunk->states[i]),
							 block))
			marks[i] = HEALTHY;
	}
}

/* Moves on to the next run of pages that are not healthy, if there is one. */
static bool
next_run(const BgvChunk *chunk, const Mark *marks, Run *run)
{
	while (run->end < chunk->count && marks[run->end] == HEALTHY)
		run->end++;
	if (run->end >= chunk->count)
		return false;
	run->start = run->end;
	run->mark = marks[run->start];
	while (run->end < chunk->count && marks[run->end] == run->mark)
		run->end++;
	return true;
}

/* Most bad reads are torn ones, and end here.  Returns how many did. */
static int
dismiss_torn_reads(const BgvPlanFile *file, const BgvChunk *chunk, Mark *marks,
				   Run run)
{
	BgvQuestion question = {
		.rules = file->rules,
		.states =
			run.mark == BAD ? BGV_BAD_STATES : BGV_STATE_BIT(BGV_PAGE_ZERO),
		.mode = bgv_settings.read_mode,
	};
	BgvAnswer answer;
	int dismissed = 0;

	bgv_confirm(&chunk->fork, chunk->first + run.start, run.end - run.start,
				&question, &answer);
	for (int i = run.start; i < run.end; i++)
	{
		BgvPageState state = chunk->states[i];
		BgvVerdict verdict = answer.verdicts[i - run.start];

		if (verdict != BGV_DISMISSED &&
			!(verdict == BGV_AWAITS_WRITE && state == BGV_PAGE_ZERO))
			continue;
		marks[i] = HEALTHY;
		dismissed += state != BGV_PAGE_ZERO && state != BGV_PAGE_STALE;
	}
	return dismissed;
}

static void
raise_suspect(BgvScan *scan, const BgvPlanFile *file, const BgvChunk *chunk,
			  Run run)
{
	BgvSuspect suspect = {
		.suspicion = run.mark == BAD ? BGV_SUSPECT_PAGES : BGV_SUSPECT_ZEROS,
		.fork = chunk->fork,
		.first = chunk->first + run.start,
		.last = chunk->first + run.end - 1,
	};

	if (run.mark == ZERO_WITH_HISTORY)
	{
		suspect.seen_lsn = file->known.lsn;
		suspect.seen_relid = file->relid;
	}
	if (run.start == 0 || run.end == chunk->count)
		suspect.not_before =
			TimestampTzPlusMilliseconds(bgv_steady_now(), GROWTH_PAUSE_MS);
	bgv_suspects_add(scan->suspects, &suspect);
}

/* A visibility map that marks blocks past the table's end tells of a loss. */
static void
screen_map(BgvScan *scan, const BgvChunk *chunk)
{
	BgvSuspect suspect = {.suspicion = BGV_SUSPECT_TAIL,
						  .fork = bgv_other_fork(&chunk->fork, MAIN_FORKNUM)};
	BgvSegment segment = {.fork = suspect.fork};
	BlockNumber end = 0;
	const BgvPlanFile *file;

	for (int i = chunk->count - 1; i >= 0 && end == 0; i--)
	{
		if (chunk->states[i] == BGV_PAGE_SOUND)
			end = bgv_vm_end(bgv_nth_page(chunk->pages, i), chunk->first + i);
	}
	if (end == 0)
		return;
	suspect.first = suspect.last = end - 1;
	segment.segno = suspect.last / RELSEG_SIZE;
	file =
		&scan->plan
			 ->files[bgv_plan_find(scan->plan, &suspect.fork, segment.segno)];
	if (bgv_segment_compare(&file->known.segment, &segment) == 0)
		segment.blocks = file->known.segment.blocks;

	/* The table may have grown since it was listed. */
	if (segment.blocks <= suspect.last % RELSEG_SIZE)
		(void) bgv_stat_segment(&segment);
	if (segment.blocks <= suspect.last % RELSEG_SIZE)
		bgv_suspects_add(scan->suspects, &suspect);
}

/* The file has shrunk since it was listed, and the next ledger will forget. */
static void
screen_end(BgvScan *scan, const BgvPlanFile *file, const BgvChunk *chunk)
{
	BlockNumber known_end =
		bgv_segment_start(&file->known.segment) + file->known.seen.end;
	int present = 0;

	while (present < chunk->count && chunk->states[present] != BGV_PAGE_ABSENT)
		present++;
	if (present < chunk->count && chunk->first + present < known_end &&
		bgv_plan_has_history(file))
		bgv_suspects_add(scan->suspects,
						 &(BgvSuspect){.suspicion = BGV_SUSPECT_TAIL,
									   .fork = chunk->fork,
									   .first = known_end - 1,
									   .last = known_end - 1,
									   .seen_lsn = file->known.lsn,
									   .seen_relid = file->relid});
}

static bool
holds_data(const BgvChunk *chunk, int page)
{
	BgvPageState state = chunk->states[page];

	if (state == BGV_PAGE_SOUND)
		return !bgv_page_is_blank(bgv_nth_page(chunk->pages, page));
	return bgv_state_is_bad(state) && state != BGV_PAGE_UNREAD;
}

static void
take_note(BgvPlan *plan, BgvPlanFile *file, const BgvChunk *chunk,
		  int dismissed)
{
	BlockNumber first = chunk->first % RELSEG_SIZE;
	BgvSeen seen = {0};
	int verified = 0;

	for (int i = 0; i < chunk->count; i++)
	{
		/* A torn read shows nothing of what the page holds. */
		if (holds_data(chunk, i) &&
			(dismissed == 0 || chunk->states[i] == BGV_PAGE_SOUND))
			seen.end = first + i + 1;
		else
			bgv_seen_add_hole(&seen, first + i, first + i + 1);
		verified += chunk->states[i] < BGV_PAGE_UNREADABLE;
	}

	SpinLockAcquire(&plan->mutex);
	file->seen.end = Max(file->seen.end, seen.end);
	for (int i = 0; i < BGV_HOLES; i++)
	{
		if (seen.holes[i].end > 0)
			bgv_seen_add_hole(&file->seen, seen.holes[i].start,
							  seen.holes[i].end);
	}
	plan->tally.pages_verified += verified;
	plan->tally.pages_from_cache += chunk->from_cache;
	plan->tally.suspects_dismissed += dismissed;
	plan->tally.direct_refused |= chunk->direct_refused;
	SpinLockRelease(&plan->mutex);
}

void
bgv_screen_chunk(BgvScan *scan, BgvPlanFile *file, BgvChunk *chunk)
{
	Mark marks[BGV_CHUNK_PAGES];
	int dismissed = 0;

	bgv_judge_chunk(chunk, &file->rules);
	mark_pages(scan, file, chunk, marks);
	for (Run run = {0}; next_run(chunk, marks, &run);)
		dismissed += dismiss_torn_reads(file, chunk, marks, run);
	for (Run run = {0}; next_run(chunk, marks, &run);)
		raise_suspect(scan, file, chunk, run);
	if (chunk->fork.fork == VISIBILITYMAP_FORKNUM &&
		file->rules.layout == BGV_LAYOUT_HEAP)
		screen_map(scan, chunk);
	screen_end(scan, file, chunk);
	take_note(scan->plan, file, chunk, dismissed);
}
