/*
 * kinds.c
 *	  All that differs between the kinds of damage, and between the checks
 *	  that find them.  Used by every process.
 */
#include "postgres.h"

#include "state/kinds.h"

#define RELATION_MAP_ADVICE                                                    \
	"New sessions cannot find the system catalogs, so keep those that are open. Restore the file from a standby or a recent backup."

const char *const bgv_severity_names[] = {
	[BGV_INFO] = "info",
	[BGV_WARNING] = "warning",
	[BGV_ERROR] = "error",
};

const BgvSourceInfo bgv_sources[] = {
	[BGV_SOURCE_PAGES] = {.in_relation = true,
						  .about_pages = true,
						  .may_lose_rows = true},
	[BGV_SOURCE_TAIL] = {.in_relation = true,
						 .about_pages = true,
						 .may_lose_rows = true},
	[BGV_SOURCE_SEGMENTS] = {.in_relation = true,
							 .about_pages = true,
							 .may_lose_rows = true},
	[BGV_SOURCE_ORPHANS] = {.in_relation = false},
	[BGV_SOURCE_CLUSTER] = {.in_relation = false},
	[BGV_SOURCE_DEEP] = {.in_relation = true, .may_lose_rows = true},
	[BGV_SOURCE_CRASH] = {.in_relation = true},
	[BGV_SOURCE_WAL] = {.in_relation = false},
	[BGV_SOURCE_OVERFLOW] = {.in_relation = false},
};

/* clang-format off */
const BgvKindInfo bgv_kinds[] = {
	[BGV_KIND_CHECKSUM] = {
		"checksum", "checksum failure", BGV_ERROR,
		.milder_in_maps = true, .server_rejects = true, .has_evidence = true},
	[BGV_KIND_HEADER] = {
		"header", "invalid page header", BGV_ERROR,
		.milder_in_maps = true, .server_rejects = true, .has_evidence = true},
	[BGV_KIND_READ_ERROR] = {
		"read_error", "read error", BGV_ERROR,
		.server_rejects = true,
		.file_advice = "Files in this directory cannot be verified, and queries on them may fail. Check its permissions, its mount and the kernel log."},
	[BGV_KIND_ZEROED_PAGE] = {
		"zeroed_page", "zeroed page", BGV_ERROR,
		.milder_in_maps = true, .is_blank = true, .follows_from_others = true},
	[BGV_KIND_MISSING_FILE] = {
		"missing_file", "missing file", BGV_ERROR,
		.milder_in_maps = true, .is_blank = true,
		.file_advice = RELATION_MAP_ADVICE},
	[BGV_KIND_FILE_SIZE] = {
		"file_size", "wrong file size", BGV_ERROR,
		.milder_in_maps = true, .is_blank = true},
	[BGV_KIND_FUTURE_LSN] = {
		"future_lsn", "LSN beyond the end of WAL", BGV_ERROR,
		.milder_in_maps = true, .has_evidence = true,
		.table_advice = "This file is from a later state of the cluster, or WAL was reset, so rows may be wrong and writing them may stop the server."},
	[BGV_KIND_LOST_WRITE] = {
		"lost_write", "lost write", BGV_ERROR,
		.milder_in_maps = true, .has_evidence = true},
	[BGV_KIND_STRUCTURE] = {
		"structure", "invalid page structure", BGV_ERROR,
		.milder_in_maps = true, .has_evidence = true},
	[BGV_KIND_CONTROL_FILE] = {
		"control_file", "damaged control file", BGV_ERROR,
		.file_advice = RELATION_MAP_ADVICE},
	[BGV_KIND_COMMIT_LOG] = {
		"commit_log", "missing transaction status", BGV_ERROR,
		.file_advice = "Rows of the transactions in this file cannot be read. Restore the file from a backup or a standby; do not fill it with made-up values."},
	[BGV_KIND_ORPHAN_FILE] = {
		"orphan_file", "orphan file", BGV_INFO,
		.file_advice = "No relation uses this file, so it only takes space; a crash can leave such files. If the catalogs verify clean, move it out of the data directory."},
	[BGV_KIND_HEAP] = {
		"heap", "damaged rows", BGV_ERROR},
	[BGV_KIND_INDEX] = {
		"index", "damaged index", BGV_ERROR},
	[BGV_KIND_VISIBILITY_MAP] = {
		"visibility_map", "wrong visibility map", BGV_ERROR},
	[BGV_KIND_CLUSTER_FILE] = {
		"cluster_file", "missing or damaged server file", BGV_ERROR},
	[BGV_KIND_FINGERPRINT] = {
		"fingerprint", "page changed without WAL", BGV_ERROR,
		.follows_from_others = true, .needs_fingerprint = true, .has_evidence = true,
		.table_advice = "The server reads this page without complaint, so rows may be wrong, and its next change sends the damage to every standby: hold off writes and vacuum. bgverify.affected_rows() lists its rows."},
	[BGV_KIND_WAL] = {
		"wal", "damaged WAL", BGV_ERROR,
		.file_advice = "Nothing can replay past this point: a crash would lose the commits after it, and so would a standby or a restore that has yet to read it. Take a new base backup, and rebuild whatever reads from a slot that is named. First, so that recovery no longer needs it, run: CHECKPOINT;"},
	[BGV_KIND_CATALOG] = {
		"catalog", "damaged catalog entry", BGV_ERROR,
		.table_advice = "The system catalogs do not describe this relation, so queries on it fail, though its rows may all be there. Do not drop it."},
};
/* clang-format on */
