/*
 * screen.c
 *	  Sorts the pages of a chunk into healthy ones and suspects.  Runs in every
 *	  reader.  Healthy pages pass with no lock, pin or transaction
 *	  (invariant 1).
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "io/buffers.h"
#include "io/walposition.h"
#include "page/mask.h"
#include "page/vismap.h"
#include "state/store.h"
#include "sweep/extents.h"
#include "sweep/scan.h"
#include "sweep/truncation.h"

/* A run that reaches the edge of its chunk waits this long for its rest. */
#define GROWTH_PAUSE_MS 1000

typedef enum Mark
{
	HEALTHY,
	EXCUSED, /* no suspect, but this read of it is no witness either */
	BAD,
	ZERO,
	ZERO_WITH_HISTORY
} Mark;

typedef struct Screening
{
	BgvScan *scan;
	BgvPlanFile *file;
	BgvChunk *chunk;
	const BgvWitness *witness; /* NULL if the file has no fingerprints */
	Mark marks[BGV_CHUNK_PAGES];
	BgvFingerprint prints[BGV_CHUNK_PAGES];

	/* The blocks that open findings are about, looked up when first needed. */
	bool has_covered;
	bool covered[BGV_CHUNK_PAGES];
} Screening;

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

static bool
is_covered(Screening *screening, int page)
{
	const BgvChunk *chunk = screening->chunk;

	if (!screening->has_covered)
		(void) bgv_store_covered(&chunk->fork, chunk->first, chunk->count, 0,
								 screening->covered);
	screening->has_covered = true;
	return screening->covered[page];
}

/* Open findings are looked after by the recheck. */
static bool
is_known(Screening *screening, int page)
{
	const BgvChunk *chunk = screening->chunk;
	BgvKind kind = bgv_kind_of_state[chunk->states[page]];

	return bgv_kinds[kind].follows_from_others
			   ? is_covered(screening, page)
			   : bgv_store_covers(&chunk->fork, kind, chunk->first + page);
}

/* "later_is_lost" tells of the next block: truncation would have taken that. */
static Mark
mark_zero_page(Screening *screening, BlockNumber block, const char *buffer,
			   MapPage *map, bool later_is_lost)
{
	const BgvRules *rules = &screening->file->rules;
	const BgvFork *fork = &screening->chunk->fork;

	if (later_is_lost
			? bgv_print_has(bgv_witness_print(screening->witness, block),
							BGV_PRINT_HAS_DATA)
			: bgv_witness_proves_loss(screening->witness, fork, rules, block)
					  .reason != NULL)
		return ZERO_WITH_HISTORY;
	if ((block == 0 && rules->never_empty) ||
		(buffer != NULL && !bgv_page_is_blank(buffer)) ||
		(rules->layout == BGV_LAYOUT_HEAP && map_marks(map, fork, block)))
		return ZERO;
	return HEALTHY;
}

static void
mark_pages(Screening *screening)
{
	const BgvPlanFile *file = screening->file;
	BgvScan *scan = screening->scan;
	BgvChunk *chunk = screening->chunk;
	const char *buffers[BGV_CHUNK_PAGES] = {0};
	Mark mark = HEALTHY;
	MapPage map;

	map.block = InvalidBlockNumber;
	map.sound = false;
	for (int i = 0; i < chunk->count; i++)
		buffers[i] =
			bgv_plan_has_fingerprints(file)
				? bgv_resident_page(&scan->residents, scan->plan, file,
									file->position +
										(chunk->first + i) % RELSEG_SIZE)
				: NULL;
	for (int i = chunk->count - 1; i >= 0; i--)
	{
		BlockNumber block = chunk->first + i;
		BgvPageState *state = &chunk->states[i];

		if (buffers[i] != NULL && bgv_state_is_well_formed(*state) &&
			bgv_page_is_stale(bgv_nth_page(chunk->pages, i), buffers[i], block,
							  file->rules.layout))
			*state = BGV_PAGE_STALE;

		if (*state != BGV_PAGE_SOUND &&
			(*state == BGV_PAGE_ABSENT || is_known(screening, i)))
			mark = EXCUSED;
		else if (*state != BGV_PAGE_SOUND && *state != BGV_PAGE_ZERO)
			mark = BAD;
		else if (*state == BGV_PAGE_ZERO && (chunk->fork.fork == MAIN_FORKNUM ||
											 chunk->fork.fork == INIT_FORKNUM))
			mark = mark_zero_page(screening, block, buffers[i], &map,
								  mark == ZERO_WITH_HISTORY);
		else
			mark = HEALTHY;
		screening->marks[i] = mark;
	}
}

/* Moves on to the next run of suspect pages, if there is one. */
static bool
next_run(const BgvChunk *chunk, const Mark *marks, Run *run)
{
	while (run->end < chunk->count &&
		   (marks[run->end] == HEALTHY || marks[run->end] == EXCUSED))
		run->end++;
	if (run->end >= chunk->count)
		return false;
	run->start = run->end;
	run->mark = marks[run->start];
	while (run->end < chunk->count && marks[run->end] == run->mark)
		run->end++;
	return true;
}

/* Is it usual for such a page to lie beneath a dirty buffer? */
static bool
awaits_first_write(const Screening *screening, int page)
{
	if (screening->marks[page] == ZERO)
		return true;
	if (screening->marks[page] == ZERO_WITH_HISTORY)
		return bgv_disk_may_lag_recovery();

	/* A copy has its source's witnesses, which can be ahead of its disk. */
	return screening->chunk->states[page] == BGV_PAGE_CHANGED &&
		   screening->witness->redo > screening->scan->plan->lsn;
}

/* Most bad reads are torn ones, and end here.  Returns how many did. */
static int
dismiss_torn_reads(Screening *screening, Run run)
{
	const BgvChunk *chunk = screening->chunk;
	BgvQuestion question = {
		.rules = screening->file->rules,
		.states =
			run.mark == BAD ? BGV_BAD_STATES : BGV_STATE_BIT(BGV_PAGE_ZERO),
		.mode = bgv_settings.read_mode,
		.witness = screening->witness,
	};
	BgvAnswer answer;
	int dismissed = 0;

	bgv_confirm(&chunk->fork, chunk->first + run.start, run.end - run.start,
				&question, &answer);
	for (int i = run.start; i < run.end; i++)
	{
		BgvPageState state = chunk->states[i];
		BgvVerdict verdict = answer.verdicts[i - run.start];

		if (verdict == BGV_DISMISSED)
			dismissed += state != BGV_PAGE_ZERO && state != BGV_PAGE_STALE;
		else if (verdict != BGV_AWAITS_WRITE ||
				 !awaits_first_write(screening, i))
			continue;
		screening->marks[i] = EXCUSED;
	}
	return dismissed;
}

static void
raise_suspect(const Screening *screening, Run run)
{
	const BgvChunk *chunk = screening->chunk;
	BgvSuspect suspect = {
		.suspicion = run.mark == BAD ? BGV_SUSPECT_PAGES : BGV_SUSPECT_ZEROS,
		.fork = chunk->fork,
		.first = chunk->first + run.start,
		.last = chunk->first + run.end - 1,
	};

	if (run.mark == ZERO_WITH_HISTORY)
	{
		suspect.seen_lsn = screening->witness->redo;
		suspect.seen_relid = screening->file->relid;
		suspect.horizon = bgv_witness_horizon(screening->witness);
	}
	if (run.start == 0 || run.end == chunk->count)
		suspect.not_before =
			TimestampTzPlusMilliseconds(bgv_steady_now(), GROWTH_PAUSE_MS);
	bgv_suspects_add(screening->scan->suspects, &suspect);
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
	PGAlignedBlock current;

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
	if (segment.blocks > suspect.last % RELSEG_SIZE)
		return;

	/* A truncation clears the map in its buffer, and the file lags behind. */
	if (bgv_read_map_page(&suspect.fork, suspect.last, current.data) &&
		bgv_vm_is_set(current.data, suspect.last))
		bgv_suspects_add(scan->suspects, &suspect);
}

/* The file may have shrunk since it was listed. */
static void
screen_end(const Screening *screening)
{
	const BgvLedgerRecord *known = &screening->file->known;
	const BgvChunk *chunk = screening->chunk;
	BlockNumber last = bgv_segment_start(&known->segment) + known->data_end - 1;

	if (known->data_end > 0 &&
		last - chunk->first < (BlockNumber) chunk->count &&
		chunk->states[last - chunk->first] == BGV_PAGE_ABSENT)
		(void) bgv_suspect_tail(screening->scan->suspects, screening->file,
								screening->witness, last);
}

/* A crash can take back an LSN whose WAL was not flushed before the page. */
static XLogRecPtr
logged_lsn(const Screening *screening, int page)
{
	const BgvChunk *chunk = screening->chunk;
	const char *image = bgv_nth_page(chunk->pages, page);
	BgvLayout layout = screening->file->rules.layout;

	if (bgv_page_lsn(image) > screening->scan->plan->lsn &&
		bgv_layouts[layout].may_precede_wal != NULL &&
		bgv_page_may_precede_wal(image, chunk->first + page, layout))
		return screening->scan->plan->lsn;
	return bgv_page_lsn(image);
}

/*
 * A block of an open finding keeps its fingerprint, even if the server has
 * since written it: the new page may stem from the damage.
 */
static void
renew_fingerprints(Screening *screening)
{
	const BgvChunk *chunk = screening->chunk;
	BgvScan *scan = screening->scan;

	for (int i = 0; i < chunk->count; i++)
	{
		BlockNumber block = chunk->first + i;
		BgvFingerprint print = screening->prints[i];
		BgvFingerprint seen = bgv_witness_print(screening->witness, block);

		if (screening->marks[i] == HEALTHY &&
			(memcmp(&print, &seen, sizeof(print)) == 0 ||
			 !is_covered(screening, i)))
			bgv_group_renew(&scan->group, block, print,
							logged_lsn(screening, i));
	}
	bgv_group_advance(&scan->group, scan->plan, chunk->first + chunk->count);
}

static void
add_to_tally(BgvPlan *plan, const BgvChunk *chunk, int dismissed)
{
	int verified = 0;

	for (int i = 0; i < chunk->count; i++)
		verified += bgv_state_was_read(chunk->states[i]);
	SpinLockAcquire(&plan->mutex);
	plan->tally.pages_verified += verified;
	plan->tally.pages_from_cache += chunk->from_cache;
	plan->tally.suspects_dismissed += dismissed;
	plan->tally.direct_refused |= chunk->direct_refused;
	SpinLockRelease(&plan->mutex);
}

void
bgv_screen_chunk(BgvScan *scan, BgvPlanFile *file, BgvChunk *chunk)
{
	Screening screening = {
		scan, file, chunk,
		bgv_group_open(&scan->group, scan->plan, file, chunk->first)};
	int dismissed = 0;

	bgv_judge_chunk(chunk, &file->rules, screening.witness, screening.prints);
	mark_pages(&screening);
	for (Run run = {0}; next_run(chunk, screening.marks, &run);)
		dismissed += dismiss_torn_reads(&screening, run);
	for (Run run = {0}; next_run(chunk, screening.marks, &run);)
		raise_suspect(&screening, run);
	if (chunk->fork.fork == VISIBILITYMAP_FORKNUM &&
		file->rules.layout == BGV_LAYOUT_HEAP)
		screen_map(scan, chunk);
	if (screening.witness != NULL)
	{
		screen_end(&screening);
		renew_fingerprints(&screening);
	}
	add_to_tally(scan->plan, chunk, dismissed);
}
