/*
 * advice.c
 *	  What is at risk and what to do.  Used by every process.
 *
 * A command comes last, after "run: ", so that it can be copied whole.  None
 * destroys data: those that do are in the runbook, with their warnings.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "catalog/pg_class_d.h"
#include "utils/builtins.h"

#include "settings.h"
#include "state/finding.h"

#define RESTORE                                                                \
	"Keep your backups from expiring, and restore from one that predates the damage or switch to a standby that verifies clean."

#define STANDBY                                                                \
	"This standby's copy is damaged, so do not promote it or take backups from it. "

static char *
index_advice(const BgvFinding *finding)
{
	static const char *const cautions[BGV_INDEX_FAULTS] = {
		[BGV_INDEX_FAULT_OTHER] = "",
		[BGV_INDEX_FAULT_MAY_HIDE_DUPLICATES] =
			" It may have let duplicates in, on which a rebuild fails; bgverify.affected_rows() lists any.",
		[BGV_INDEX_FAULT_ABSENT_ROW] =
			" Either it is out of date, or the table has lost rows of which it is the last trace, so compare the table with a backup first.",
	};

	/*
	 * Without its first page or its file, an index fails every write to the
	 * table anyway, so the faster build is the better one.
	 */
	bool blocks_writes =
		finding->names.needs_plain_reindex ||
		(finding->first == 0 && finding->fork.fork == MAIN_FORKNUM) ||
		finding->source == BGV_SOURCE_SEGMENTS ||
		finding->fork.fork == INIT_FORKNUM;

	if (finding->index_fault == BGV_INDEX_FAULT_DUPLICATES)
		return psprintf(
			"Several rows have the same key, so REINDEX fails until all but one are deleted or changed, by their ctid. To list them, run: SELECT * FROM bgverify.affected_rows(" INT64_FORMAT
			");",
			finding->id);
	return psprintf(
		"%s%s To rebuild it%s, run: REINDEX INDEX %s%s;",
		finding->fork.fork == FSM_FORKNUM
			? "Only the reuse of free space in this index is affected."
			: "Queries that use this index may fail or miss rows, but it holds no data of its own.",
		cautions[finding->index_fault],
		blocks_writes ? ", which blocks writes to the table" : "",
		blocks_writes ? "" : "CONCURRENTLY ", finding->names.relation);
}

static char *
table_advice(const BgvFinding *finding)
{
	const BgvNames *names = &finding->names;
	const char *table =
		names->table_name[0] ? names->table_name : names->relation;

	if (names->relkind == RELKIND_SEQUENCE)
		return pstrdup(
			"The sequence's position may be lost. Create it again, starting above the highest value in use.");
	if (finding->fork.fork == VISIBILITYMAP_FORKNUM)
		return psprintf(
			"Index-only scans and vacuum rely on this map, but no row is lost. To have the next vacuum rebuild it, run: CREATE EXTENSION IF NOT EXISTS pg_visibility; SELECT pg_truncate_visibility_map(%s);",
			quote_literal_cstr(names->relation));
	if (finding->fork.fork == FSM_FORKNUM)
		return psprintf(
			"No row is at risk, and the server rebuilds this map as it goes. To rebuild it now, with the table locked, run: VACUUM FULL %s;",
			table);
	if (finding->fork.fork == INIT_FORKNUM)
		return psprintf(
			"No row is at risk until a crash resets this unlogged relation from the damaged file. To rewrite it, with the table locked, run: VACUUM FULL %s;",
			table);
	if (names->relkind == RELKIND_MATVIEW ||
		names->table_relkind == RELKIND_MATVIEW)
		return psprintf(
			"Rows of this materialized view may be unreadable or missing. To compute them again, run: REFRESH MATERIALIZED VIEW %s;",
			table);
	if (bgv_kinds[finding->kind].table_advice != NULL)
		return psprintf("%s " RESTORE, bgv_kinds[finding->kind].table_advice);
	return pstrdup(
		"Rows may be unreadable, wrong or missing; bgverify.affected_rows() lists those of a damaged page. bgverify.repair() can fetch pages from a standby or a restored backup, given as its source. " RESTORE);
}

static char *
repair_advice(const BgvFinding *finding, const char *why)
{
	return psprintf("%s, run: SELECT * FROM bgverify.repair(" INT64_FORMAT ");",
					why, finding->id);
}

/* Whether another node may have the pages.  Only repair() can tell for sure. */
static bool
has_second_copy(const BgvFinding *finding)
{
	return bgv_sources[finding->source].about_pages &&
		   finding->fork.fork == MAIN_FORKNUM &&
		   finding->fate != BGV_FATE_REWRITTEN &&
		   (RecoveryInProgress() ? finding->names.relkind != RELKIND_SEQUENCE
								 : finding->fate == BGV_FATE_ON_DISK &&
									   finding->kind != BGV_KIND_FUTURE_LSN);
}

static char *
standby_advice(const BgvFinding *finding)
{
	bool is_gap = finding->source == BGV_SOURCE_SEGMENTS &&
				  BlockNumberIsValid(finding->first);

	if (!has_second_copy(finding))
		return pstrdup(
			STANDBY
			"Check that the primary verifies clean, then rebuild the standby with pg_basebackup.");
	if (bgv_settings.peers[0] != '\0')
		return repair_advice(finding, STANDBY
							 "To have the primary send the pages again");

	/* Replay alone would take the gap for the end, and zero what follows. */
	if (is_gap)
		return repair_advice(finding,
							 STANDBY "To mend it, set bgverify.peers and");
	return psprintf(
		STANDBY
		"%so send the pages again, connect to the primary and run: SELECT * FROM bgverify.resend(%s%s);",
		finding->source == BGV_SOURCE_PAGES
			? "T"
			: "First restart every standby that has this finding, or replay may stop at a buffer of the lost part. Then, t",
		quote_literal_cstr(finding->path),
		BlockNumberIsValid(finding->first)
			? psprintf(", %u, %u", finding->first,
					   finding->source == BGV_SOURCE_TAIL ? MaxBlockNumber
														  : finding->last)
			: "");
}

/* The damage no longer shows, so nothing but a comparison can tell the loss. */
static char *
comparison_advice(const BgvFinding *finding)
{
	const BgvNames *names = &finding->names;
	const char *what =
		names->table_name[0] ? names->table_name : names->relation;

	return psprintf(
		"%s, so it no longer shows, but rows may be wrong or missing. Compare %s%s with a backup or a standby from before the damage, and put right what differs. Then, to close this finding, run: SELECT bgverify.resolve(" INT64_FORMAT
		");",
		finding->fate == BGV_FATE_REWRITTEN
			? "The damage was copied into a new file"
			: "The damage was written over",
		finding->fate == BGV_FATE_WRITTEN_OVER &&
				names->relkind == RELKIND_RELATION &&
				BlockNumberIsValid(finding->first)
			? "the rows of these blocks of "
			: "",
		what[0] ? what : "the file's relation", finding->id);
}

static bool
can_be_computed_again(const BgvNames *names)
{
	return names->relkind == RELKIND_INDEX ||
		   names->relkind == RELKIND_MATVIEW ||
		   names->table_relkind == RELKIND_MATVIEW;
}

char *
bgv_finding_advice(const BgvFinding *finding, bool repairable)
{
	if (finding->source == BGV_SOURCE_CLUSTER &&
		finding->fate != BGV_FATE_ON_DISK)
		return psprintf(
			"The fault no longer shows, but what this file held may be lost: a replication slot, a prepared transaction, or the outcome of transactions. Compare with a standby or a backup. Then, to close this finding, run: SELECT bgverify.resolve(" INT64_FORMAT
			");",
			finding->id);
	if (finding->source == BGV_SOURCE_WAL && finding->fate != BGV_FATE_ON_DISK)
		return psprintf(
			"%s Then, to close this finding, run: SELECT bgverify.resolve(" INT64_FORMAT
			");",
			finding->fate == BGV_FATE_ARCHIVED
				? "The archive may hold this segment with its damage, and a restore from an earlier base backup would stop there. Take a new base backup, or put a standby's copy of the segment into the archive."
				: "Crash recovery stopped at this damage, so the commits after it are lost, and pages may be ahead of the WAL. Switch to a standby that has them, or restore from a backup.",
			finding->id);
	if (finding->source == BGV_SOURCE_OVERFLOW)
		return pstrdup("The storage is probably failing as a whole. " RESTORE);
	if (finding->kind == BGV_KIND_CLUSTER_FILE ||
		strcmp(finding->path, XLOG_CONTROL_FILE) == 0)
		return bgv_cluster_file_advice(finding);
	if (!bgv_sources[finding->source].in_relation)
		return pstrdup(bgv_kinds[finding->kind].file_advice != NULL
						   ? bgv_kinds[finding->kind].file_advice
						   : RESTORE);
	if (RecoveryInProgress() && finding->source == BGV_SOURCE_DEEP)
		return pstrdup(
			"Do not promote this standby yet. Run a deep check of this relation on the primary: a fault that is there too must be mended there. If it is not, see that both have the same collation libraries, then rebuild the standby with pg_basebackup.");
	if (RecoveryInProgress() && finding->fork.fork != FSM_FORKNUM)
		return standby_advice(finding);
	if (finding->fate != BGV_FATE_ON_DISK &&
		!can_be_computed_again(&finding->names))
		return comparison_advice(finding);
	if (repairable)
		return repair_advice(
			finding,
			"The disk copy is damaged, but memory still holds a good one, so do not restart the server. To write it back");
	if (bgv_settings.peers[0] != '\0' && has_second_copy(finding) &&
		(finding->names.relkind != RELKIND_INDEX ||
		 bgv_kinds[finding->kind].server_rejects))
		return repair_advice(
			finding,
			"Queries may fail or miss rows, and a write to these pages may send the damage to every standby. To fetch them from a standby now");
	if (finding->names.relation[0] == '\0')
		return pstrdup(
			"The catalog could not be read to name this file, so the database itself may be damaged. " RESTORE);
	if (finding->kind == BGV_KIND_CATALOG)
		return psprintf("%s " RESTORE, bgv_kinds[finding->kind].table_advice);
	return finding->names.relkind == RELKIND_INDEX ? index_advice(finding)
												   : table_advice(finding);
}
