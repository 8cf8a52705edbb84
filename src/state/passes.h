/*
 * passes.h
 *	  This node's passes.  The values of these enums are stored in the state
 *	  file.
 */
#ifndef BGV_PASSES_H
#define BGV_PASSES_H

#include "clock.h"
#include "io/relfile.h"
#include "shmem.h"
#include "state/row.h"
#include "text.h"

/* Finished passes that are kept until the history table has them. */
#define BGV_RECENT_PASSES 256

typedef enum BgvOutcome
{
	BGV_OUTCOME_CLEAN,
	BGV_OUTCOME_FINDINGS,
	BGV_OUTCOME_INCOMPLETE,
	BGV_OUTCOMES
} BgvOutcome;

/* Why a pass runs, which decides what may hold it up. */
typedef enum BgvTrigger
{
	BGV_TRIGGER_SCHEDULE,
	BGV_TRIGGER_START_PASS, /* ignores "enabled" and the window */
	BGV_TRIGGER_CALLER,		/* verify_cluster() waits; ignores a pause too */
	BGV_TRIGGERS
} BgvTrigger;

typedef struct BgvPass
{
	int64 id; /* 0 if there is no such pass */
	BgvTrigger trigger;
	bool deep;
	bool ends_with_caller; /* an unthrottled verify_cluster() began it */
	TimestampTz started_at;
	TimestampTz finished_at;
	BgvOutcome outcome;

	/* Everything before this block has been read. */
	BgvFork position;
	BlockNumber position_block;

	int64 files;
	int64 pages_verified;
	int64 pages_from_cache;
	int64 pages_skipped;
	int64 pages_excluded;
	int64 suspects_dismissed;
	int64 deep_skipped; /* relations */
	int64 errors;
	int64 warnings;
	bool direct_refused;
	char omission[BGV_SENTENCE_SIZE]; /* a check that could not be made */
	bool in_history;
} BgvPass;

/* All that the state file keeps of passes. */
typedef struct BgvPassState
{
	int64 node_id; /* random, and new for each copy of the data directory */
	BgvSteadyTime created_at; /* or when checksums were turned on */
	bool lacked_checksums;	  /* when the sweeper last started */
	bool paused;
	bool start_requested;
	int64 last_pass_id;
	BgvSteadyTime last_started;
	BgvSteadyTime last_complete;
	int64 passes_finished;
	int64 pages_verified;
	BgvPass current;
	BgvPass suspended; /* made way for verify_cluster() */
	BgvPass last;	   /* the last that was not cancelled */
	BgvPass recent[BGV_RECENT_PASSES];
} BgvPassState;

/* What health and the schedule are judged by. */
typedef struct BgvPassSummary
{
	BgvPass current;
	BgvPass last;
	bool paused;
	bool start_requested;
	int callers_waiting;
	BgvSteadyTime last_started;
	BgvSteadyTime last_complete;
	BgvSteadyTime
		covered_since; /* the last complete pass, or the first start */
	int64 finished;
	int64 pages_verified;
} BgvPassSummary;

/* Sessions that wait in verify_cluster(). */
typedef struct BgvCallers
{
	int waiting;
	int unthrottled;
	int deep;
	int64 wanted_pass; /* a pass with at least this id must run */
} BgvCallers;

typedef enum BgvPace
{
	BGV_PACE_STOP,
	BGV_PACE_YIELDING, /* throttled, and slower while storage is busy */
	BGV_PACE_STEADY,   /* throttled, with a caller waiting */
	BGV_PACE_FLAT_OUT
} BgvPace;

extern const BgvSharedArea bgv_passes_area;

extern int64 bgv_node_id(void);
extern void bgv_passes_summarize(BgvPassSummary *summary);
extern bool bgv_finished_pass(int64 id, BgvPass *pass);
extern void bgv_pass_columns(BgvRow *row, const BgvPass *pass);

/* For the state file and the history table. */
extern void bgv_passes_restore(const BgvPassState *saved);
extern void bgv_passes_start_afresh(void);
extern void bgv_passes_copy(BgvPassState *copy);
extern bool bgv_next_unstored_pass(int *cursor, BgvPass *pass);
extern void bgv_mark_pass_stored(int64 id);

/* For sessions. */
extern void bgv_passes_set_paused(bool paused);
extern void bgv_passes_request_start(void);
extern void bgv_passes_count_caller(BgvCallers *call, int sign);

/* For the sweeper and its visitors. */
extern void bgv_passes_forget_coverage(void);
extern bool bgv_passes_note_checksums(void);
extern void bgv_passes_begin(bool due);
extern BgvPace bgv_pass_pace(bool in_hours);
extern bool bgv_passes_allow_other_work(void);
extern BgvPass bgv_current_pass(void);
extern BgvPass *bgv_pass_begin_edit(void);
extern void bgv_pass_end_edit(void);
extern void bgv_pass_note_omission(const char *what);
extern void bgv_pass_finish(int errors, int warnings);

#endif
