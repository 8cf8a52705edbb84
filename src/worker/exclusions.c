/*
 * exclusions.c
 *	  Turns the names in the two exclude_ settings into OIDs, which last for
 *	  one run of a pass.  Runs in the sweeper.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#include "db/databases.h"
#include "io/walposition.h"
#include "settings.h"
#include "state/notices.h"
#include "state/workers.h"
#include "text.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/exclusions.h"
#include "worker/schedule.h"

#define LIST_LIFETIME_MS 500

static List *excluded_databases;
static BgvJobReport excluded_tablespaces;
static int resolved_reloads = -1;
static XLogRecPtr resolved_redo;

/* If the tablespaces cannot be looked up, the last answer stands. */
static void
resolve_tablespaces(BgvGoOn go_on)
{
	BgvJobReport report = {0};

	if (bgv_settings.exclude_tablespaces[0] == '\0' ||
		bgv_dispatch((BgvJob){BGV_JOB_TABLESPACES}, go_on, &report) ==
			BGV_RESULT_DONE)
		excluded_tablespaces = report;
}

/* A round meets only tablespaces that are older than its checkpoint. */
bool
bgv_excluded_tablespaces_are_current(void)
{
	return resolved_reloads == bgv_reloads &&
		   (bgv_settings.exclude_tablespaces[0] == '\0' ||
			resolved_redo == bgv_wal_redo());
}

/* For work between passes. */
void
bgv_refresh_excluded_tablespaces(void)
{
	int reloads = bgv_reloads;
	XLogRecPtr redo = bgv_wal_redo();

	if (bgv_excluded_tablespaces_are_current())
		return;
	if (bgv_settings.exclude_tablespaces[0] != '\0')
		bgv_databases_refresh();
	resolve_tablespaces(bgv_heartbeat);
	resolved_reloads = reloads;
	resolved_redo = redo;
}

void
bgv_resolve_exclusions(void)
{
	StringInfoData text;

	resolve_tablespaces(bgv_schedule_may_go_on);
	initStringInfo(&text);
	excluded_databases = NIL;
	for (const BgvDatabase *database = bgv_databases.items;
		 database < bgv_databases.items + bgv_databases.count; database++)
	{
		if (!bgv_list_contains(bgv_settings.exclude_databases,
							   NameStr(database->name)))
			continue;
		excluded_databases = lappend_oid(excluded_databases, database->oid);
		appendStringInfo(&text, ", database \"%s\"", NameStr(database->name));
	}
	appendStringInfoString(&text, excluded_tablespaces.message);
	bgv_notice_set(BGV_NOTICE_EXCLUDED,
				   text.len > 0 ? text.data + strlen(", ") : "");
}

bool
bgv_database_is_excluded(Oid database)
{
	return list_member_oid(excluded_databases, database);
}

static bool
tablespace_is_excluded(Oid tablespace)
{
	for (int i = 0; i < excluded_tablespaces.tablespace_count; i++)
	{
		if (excluded_tablespaces.tablespaces[i] == tablespace)
			return true;
	}
	return false;
}

bool
bgv_segment_is_excluded(const BgvSegment *segment)
{
	return tablespace_is_excluded(segment->fork.tablespace) ||
		   bgv_database_is_excluded(segment->fork.database);
}

/* By the setting as it is now, whether or not a pass runs. */
bool
bgv_is_excluded_now(const BgvSegment *segment)
{
	Oid database = segment->fork.database;
	static double refreshed_ms;
	static Oid refreshed_for;

	if (tablespace_is_excluded(segment->fork.tablespace))
		return true;
	if (bgv_settings.exclude_databases[0] == '\0' || !OidIsValid(database))
		return false;

	/* The database may be newer than the list, or have been renamed. */
	if (database != refreshed_for ||
		bgv_clock_ms() - refreshed_ms > LIST_LIFETIME_MS)
	{
		refreshed_for = database;
		bgv_databases_refresh();
		refreshed_ms = bgv_clock_ms();
	}
	return bgv_database_by_oid(database) == NULL ||
		   bgv_list_contains(bgv_settings.exclude_databases,
							 bgv_database_name(database));
}
