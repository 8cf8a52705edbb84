/*
 * deepviews.c
 *	  The functions behind the views' columns on deep checks.  Runs in sessions.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/call.h"
#include "compat.h"
#include "state/round.h"

PG_FUNCTION_INFO_V1(bgv_get_deep_metrics);
PG_FUNCTION_INFO_V1(bgv_get_deep_checks);

Datum
bgv_get_deep_metrics(PG_FUNCTION_ARGS)
{
	BgvRoundState rounds;
	BgvRow row = {0};

	bgv_call_begin(fcinfo);
	bgv_rounds_copy(&rounds);
	bgv_row_bigint(&row, "deep_rounds_total", rounds.finished);
	bgv_row_bigint(
		&row, "deep_skipped",
		Max(rounds.last.skipped, rounds.current[BGV_ROUND_FULL].skipped));
	bgv_row_real(&row, "last_deep_round_timestamp_seconds",
				 rounds.last.finished != 0
					 ? (double) timestamptz_to_time_t(
						   bgv_wall_time(rounds.last.finished))
					 : 0,
				 false);
	return bgv_call_result(fcinfo, &row);
}

typedef struct Listing
{
	FunctionCallInfo fcinfo;
	MemoryContext row_memory;
	int64 count;
} Listing;

static void
add_record(const BgvDeepRecord *record, void *argument)
{
	const BgvDeepOutcomeInfo *info = &bgv_deep_outcomes[record->outcome];
	Listing *listing = argument;
	MemoryContext callers_memory = MemoryContextSwitchTo(listing->row_memory);
	BgvRow row;

	row.count = 0;
	bgv_row_number(&row, "relid", OIDOID, record->relid, false);
	bgv_row_number(&row, "filenode", OIDOID, record->file_number, false);
	bgv_row_bigint(&row, "serial", ++listing->count);
	bgv_row_time(&row, "checked_at", info->is_skip ? 0 : record->at);
	bgv_row_text(&row, "missing", info->phrase);
	bgv_call_add_row(listing->fcinfo, &row);
	MemoryContextSwitchTo(callers_memory);
	MemoryContextReset(listing->row_memory);
}

Datum
bgv_get_deep_checks(PG_FUNCTION_ARGS)
{
	Listing listing = {fcinfo, AllocSetContextCreate(CurrentMemoryContext,
													 "bgverify deep record",
													 ALLOCSET_SMALL_SIZES)};

	bgv_call_begin_set(fcinfo);
	bgv_deeplog_read(InvalidOid, add_record, &listing);
	bgv_deeplog_read(MyDatabaseId, add_record, &listing);
	return (Datum) 0;
}
