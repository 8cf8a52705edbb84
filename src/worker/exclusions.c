/*
 * exclusions.c
 *	  Turns the names in the two exclude_ settings into OIDs, which last for
 *	  one run of a pass.  Runs in the sweeper.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#include "db/databases.h"
#include "settings.h"
#include "state/notices.h"
#include "text.h"
#include "worker/dispatch.h"
#include "worker/exclusions.h"
#include "worker/schedule.h"

static List *excluded_databases;
static BgvJobReport excluded_tablespaces;

/* If the tablespaces cannot be looked up, the last answer stands. */
void
bgv_resolve_exclusions(void)
{
	BgvJobReport report = {0};
	StringInfoData text;

	if (bgv_settings.exclude_tablespaces[0] == '\0' ||
		bgv_dispatch((BgvJob){BGV_JOB_TABLESPACES}, bgv_schedule_may_go_on,
					 &report) == BGV_RESULT_DONE)
		excluded_tablespaces = report;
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

bool
bgv_segment_is_excluded(const BgvSegment *segment)
{
	for (int i = 0; i < excluded_tablespaces.tablespace_count; i++)
	{
		if (excluded_tablespaces.tablespaces[i] == segment->fork.tablespace)
			return true;
	}
	return bgv_database_is_excluded(segment->fork.database);
}
