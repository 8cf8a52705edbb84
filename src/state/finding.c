/*
 * finding.c
 *	  Makes findings, and puts them into words and columns.  Used by every
 *	  process.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "storage/procarray.h"

#include "io/buffers.h"
#include "io/walposition.h"
#include "state/finding.h"
#include "state/workers.h"

const char *const bgv_closed_reason_names[] = {
	[BGV_STILL_OPEN] = "",
	[BGV_CLOSED_VERIFIED] = "verified",
	[BGV_CLOSED_DROPPED] = "dropped",
	[BGV_CLOSED_REPAIRED] = "repaired",
	[BGV_CLOSED_MERGED] = "merged",
	[BGV_CLOSED_RESOLVED] = "resolved",
};

static const char *const fate_phrases[BGV_FATES] = {
	[BGV_FATE_ON_DISK] = "",
	[BGV_FATE_WRITTEN_OVER] =
		"; the damage has since been written over, with no proof that what it held is back",
	[BGV_FATE_ARCHIVED] = "; the segment has since been archived",
	[BGV_FATE_REWRITTEN] =
		"; the relation has since been rewritten from the damaged file",
};

static BgvSeverity
usual_severity(BgvKind kind, ForkNumber fork)
{
	if (bgv_kinds[kind].milder_in_maps && fork == FSM_FORKNUM)
		return BGV_INFO;
	if (bgv_kinds[kind].milder_in_maps && fork == VISIBILITYMAP_FORKNUM)
		return BGV_WARNING;
	return bgv_kinds[kind].severity;
}

void
bgv_finding_init(BgvFinding *finding, BgvKind kind, BgvSource source,
				 const BgvFork *fork, BlockNumber first, BlockNumber last)
{
	*finding = (BgvFinding){
		.kind = kind,
		.severity = usual_severity(kind, fork->fork),
		.source = source,
		.fork = *fork,
		.wal_end = bgv_wal_end(),
		.redo = bgv_wal_redo(),
		.found_on_standby = RecoveryInProgress(),
	};
	if (bgv_sources[source].about_pages)
		finding->horizon = GetOldestTransactionIdConsideredRunning();
	bgv_finding_set_blocks(finding, first, last);
}

void
bgv_finding_set_blocks(BgvFinding *finding, BlockNumber first, BlockNumber last)
{
	finding->first = first;
	finding->last = last;
	if (OidIsValid(finding->fork.number))
		bgv_segment_path(&finding->fork,
						 BlockNumberIsValid(first) ? first / RELSEG_SIZE : 0,
						 finding->path);
}

/* Proving a copy takes I/O, so this only sees that the proven one is there. */
bool
bgv_finding_is_repairable(const BgvFinding *finding)
{
	if (finding->copy == BGV_COPY_NONE || !bgv_finding_is_open(finding) ||
		RecoveryInProgress())
		return false;

	/* The reporter must not hang on a tablespace, so it trusts the last look.
	 */
	if (finding->copy == BGV_COPY_CACHE)
		return bgv_worker_pid(BGV_REPORTER) == MyProcPid ||
			   bgv_page_is_cached(&finding->fork, finding->first);
	return bgv_buffer_state(&finding->fork, finding->first) !=
		   BGV_BUFFER_ABSENT;
}

/* What is broken and where, in one line. */
char *
bgv_finding_summary(const BgvFinding *finding)
{
	const BgvNames *names = &finding->names;
	StringInfoData text;

	initStringInfo(&text);
	if (finding->source == BGV_SOURCE_OVERFLOW)
		return pstrdup("damage in more files than can be listed");
	appendStringInfo(&text, "%s in %s", bgv_kinds[finding->kind].phrase,
					 names->relation[0] ? names->relation : finding->path);
	if (names->relation[0] && finding->fork.fork != MAIN_FORKNUM)
		appendStringInfo(&text, " (%s)", forkNames[finding->fork.fork]);
	if (names->table_name[0])
		appendStringInfo(&text, " of table %s", names->table_name);
	if (finding->first != finding->last)
		appendStringInfo(&text, ", blocks %u to %u", finding->first,
						 finding->last);
	else if (BlockNumberIsValid(finding->first))
		appendStringInfo(&text, ", block %u", finding->first);
	if (names->datname[0])
		appendStringInfo(&text, ", database \"%s\"", names->datname);
	return text.data;
}

/* The columns of bgverify.findings. */
void
bgv_finding_columns(BgvRow *row, const BgvFinding *finding)
{
	bool no_blocks = !BlockNumberIsValid(finding->first);
	bool repairable = bgv_finding_is_repairable(finding);

	bgv_row_bigint(row, "id", finding->id);
	bgv_row_text(row, "severity", bgv_severity_names[finding->severity]);
	bgv_row_text(row, "kind", bgv_kinds[finding->kind].name);
	bgv_row_text(row, "datname", finding->names.datname);
	bgv_row_text(row, "relation", finding->names.relation);
	bgv_row_text(row, "table_name", finding->names.table_name);
	bgv_row_text(
		row, "fork",
		OidIsValid(finding->fork.number) ? forkNames[finding->fork.fork] : "");
	bgv_row_number(row, "first_block", INT8OID, finding->first, no_blocks);
	bgv_row_number(row, "last_block", INT8OID, finding->last, no_blocks);
	bgv_row_text(row, "path", finding->path);
	bgv_row_text(
		row, "detail",
		psprintf("%s%s", finding->detail, fate_phrases[finding->fate]));
	bgv_row_time(row, "first_seen", finding->first_seen);
	bgv_row_time(row, "last_seen", finding->last_seen);
	bgv_row_time(row, "acknowledged_at", finding->acknowledged_at);
	bgv_row_text(row, "note", finding->note);
	bgv_row_text(row, "advice", bgv_finding_advice(finding, repairable));
	bgv_row_boolean(row, "repairable", repairable);
}

void
bgv_finding_closing_columns(BgvRow *row, const BgvFinding *finding)
{
	bgv_row_time(row, "closed_at", finding->closed_at);
	bgv_row_text(row, "closed_reason",
				 bgv_closed_reason_names[finding->closed_reason]);
}
