/*
 * fileadvice.c
 *	  How to put back a file that belongs to no relation, while the server still
 *	  runs.  Used by every process.
 *
 * As in all advice, a command comes last, after "run: ".
 */
#include "postgres.h"

#include <fnmatch.h>

#include "utils/builtins.h"

#include "state/finding.h"

#define DO_NOT_STOP "The server cannot start like this, so do not stop it. "
#define IN_SHELL "in the data directory and as the server's user, run: "

#define CHECKPOINT_WRITES_IT                                                   \
	DO_NOT_STOP "To write the file anew from memory, run: CHECKPOINT;"
#define HOLDS_DATA                                                             \
	DO_NOT_STOP                                                                \
	"Check the directory's permissions and its mount. If it is gone, restore it from a standby or a backup."

static char *
version_advice(const BgvFinding *finding)
{
	return psprintf("%sTo write the file anew, " IN_SHELL
					"echo " PG_MAJORVERSION " > %s",
					OidIsValid(finding->fork.database)
						? "No new session can connect to this database. "
						: DO_NOT_STOP,
					finding->path);
}

/* The server writes a slot only when it has moved. */
static char *
slot_advice(const BgvFinding *finding)
{
	const char *name = strchr(finding->path, '/') + 1;

	return psprintf(
		"A start would fail or lose this slot, so do not stop the server. If the slot's directory is gone, make it again; if there is no such slot, move the directory out. A slot that is in use is written anew as it moves, and one that holds no WAL must be dropped and created again. To have any other written from memory, run: CHECKPOINT; SELECT pg_replication_slot_advance(slot_name, coalesce(confirmed_flush_lsn, restart_lsn + 1)) FROM pg_replication_slots WHERE slot_name = %s AND NOT active; CHECKPOINT;",
		quote_literal_cstr(pnstrdup(name, strcspn(name, "/"))));
}

static char *
directory_advice(const BgvFinding *finding)
{
	return psprintf(
		"%sTo make the directory again, " IN_SHELL
		"mkdir -p %s && chmod u+rwx %s",
		finding->severity == BGV_ERROR
			? DO_NOT_STOP
			: "The server starts without this directory, but what writes there fails. ",
		finding->path, finding->path);
}

/* The first row whose pattern fits the path applies. */
static const struct
{
	const char *pattern;
	const char *text;
	char *(*compose)(const BgvFinding *finding);
} rules[] = {
	{"*PG_VERSION", .compose = version_advice},
	{"pg_replslot/*", .compose = slot_advice},
	{"pg_twophase/*",
	 "This prepared transaction can neither commit nor roll back, and a start would fail or lose it, so do not stop the server. The file never changes: copy it from a standby, or from a base backup that was taken since the transaction was prepared."},
	{"global/pg_control", CHECKPOINT_WRITES_IT},
	{"pg_logical/replorigin_checkpoint", CHECKPOINT_WRITES_IT},
	{"pg_logical/snapshots/*",
	 "A logical slot that starts from this snapshot fails, so keep their consumers connected. A checkpoint removes the file once every logical slot has moved past it."},
	{"pg_tblspc", DO_NOT_STOP
	 "Each tablespace needs its link in this directory again, named by its OID in pg_tablespace, so make those next. To make the directory, " IN_SHELL
	 "mkdir -m 700 pg_tblspc"},
	{"pg_xact", HOLDS_DATA},
	{"pg_multixact/*", HOLDS_DATA},
	{"pg_wal",
	 "The server stops as soon as it needs another file of WAL. Put back the directory or its link now, and check its permissions and mount."},
	{"base", HOLDS_DATA},
	{"global", HOLDS_DATA},
	{"*", .compose = directory_advice},
};

char *
bgv_cluster_file_advice(const BgvFinding *finding)
{
	size_t i = 0;

	while (i < lengthof(rules) - 1 &&
		   fnmatch(rules[i].pattern, finding->path, 0) != 0)
		i++;
	return rules[i].compose != NULL ? rules[i].compose(finding)
									: pstrdup(rules[i].text);
}
