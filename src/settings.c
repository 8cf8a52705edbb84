/*
 * settings.c
 *	  Defines the bgverify.* parameters and interprets those with a syntax of
 *	  their own.  Used by every process.
 */
#include "postgres.h"

#include <unistd.h>

#include "pgtime.h"
#include "postmaster/postmaster.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "compat.h"
#include "conninfo.h"
#include "settings.h"

#define MINUTES_PER_DAY (HOURS_PER_DAY * MINS_PER_HOUR)

BgvSettings bgv_settings;

static const struct config_enum_entry read_modes[] = {
	{"direct", BGV_READ_DIRECT, false},
	{"cached", BGV_READ_CACHED, false},
	{NULL, 0, false},
};

/* Reads "HH:MM" as minutes since midnight.  Returns what follows, or NULL. */
static const char *
parse_time_of_day(const char *text, int *minute_of_day)
{
	char hour[3];
	char minute[3];
	int length = 0;

	if (sscanf(text, " %2[0-9]:%2[0-9] %n", hour, minute, &length) != 2 ||
		strlen(minute) != 2 || minute[0] > '5')
		return NULL;
	*minute_of_day = atoi(hour) * MINS_PER_HOUR + atoi(minute);
	return *minute_of_day <= MINUTES_PER_DAY ? text + length : NULL;
}

static bool
parse_window(const char *text, int *opens, int *closes)
{
	text = parse_time_of_day(text, opens);
	if (text == NULL || *text != '-')
		return false;
	text = parse_time_of_day(text + 1, closes);
	return text != NULL && *text == '\0' && *opens != *closes &&
		   *opens < MINUTES_PER_DAY;
}

static bool
check_window(char **value, void **extra, GucSource source)
{
	int opens;
	int closes;

	if (**value == '\0' || parse_window(*value, &opens, &closes))
		return true;
	GUC_check_errdetail("A window is two different times of day.");
	GUC_check_errhint(
		"Write it as \"22:00-06:00\", or leave it empty to allow passes at any time.");
	return false;
}

static bool
check_name_list(char **value, void **extra, GucSource source)
{
	char *copy = pstrdup(*value);
	List *names;
	bool valid = SplitIdentifierString(copy, ',', &names);

	list_free(names);
	pfree(copy);
	if (!valid)
	{
		GUC_check_errdetail("List syntax is invalid.");
		GUC_check_errhint(
			"Separate names with commas, and double-quote those that need it in SQL.");
	}
	return valid;
}

/* The server would log the value, and the statement that has it. */
static bool
check_peers(char **value, void **extra, GucSource source)
{
	const char *fault = bgv_conninfo_fault(*value);

	if (fault == NULL)
		return true;
	debug_query_string = NULL;
	GUC_check_errmsg("invalid value for parameter \"bgverify.peers\"");
	GUC_check_errdetail("%s", fault);
	return false;
}

static void
define_interval(const char *name, const char *description, int *variable,
				int seconds)
{
	DefineCustomIntVariable(name, description, NULL, variable, seconds, 0,
							INT_MAX, PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
}

static void
define_text(const char *name, const char *description, char **variable,
			GucStringCheckHook check)
{
	DefineCustomStringVariable(name, description, NULL, variable, "",
							   PGC_SIGHUP, 0, check, NULL, NULL);
}

void
bgv_settings_define(void)
{
	BgvSettings *s = &bgv_settings;

	DefineCustomBoolVariable("bgverify.enabled", "Runs scheduled passes.", NULL,
							 &s->enabled, true, PGC_SIGHUP, 0, NULL, NULL,
							 NULL);
	DefineCustomBoolVariable(
		"bgverify.follow_wal",
		"Reads new WAL, and verifies its pages after each checkpoint.", NULL,
		&s->follow_wal, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("bgverify.database",
							   "Database in which history is stored.", NULL,
							   &s->database, "postgres", PGC_POSTMASTER,
							   GUC_IS_NAME, NULL, NULL, NULL);
	DefineCustomIntVariable("bgverify.cost_limit", "Cost spent between sleeps.",
							"A page read costs 1, and so does a file opened.",
							&s->cost_limit, 256, 1, 1000000, PGC_SIGHUP, 0,
							NULL, NULL, NULL);
	DefineCustomRealVariable("bgverify.cost_delay",
							 "Sleep after the cost limit is reached.",
							 "0 turns the throttle off.", &s->cost_delay, 50, 0,
							 60000, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomEnumVariable(
		"bgverify.read_mode",
		"Whether pages are read from the medium or through the OS cache.", NULL,
		&s->read_mode, BGV_READ_DIRECT, read_modes, PGC_SIGHUP, 0, NULL, NULL,
		NULL);
	DefineCustomIntVariable(
		"bgverify.workers",
		"Number of parallel readers, which share one cost budget.", NULL,
		&s->workers, 1, 1, BGV_MAX_READERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	define_interval("bgverify.pass_interval",
					"Least time from the start of one pass to the next.",
					&s->pass_interval, SECS_PER_HOUR);
	define_interval("bgverify.deep_interval",
					"Time between rounds of deep checks; 0 turns them off.",
					&s->deep_interval, 7 * SECS_PER_DAY);
	DefineCustomIntVariable(
		"bgverify.deep_memory",
		"Memory in which a deep check compares a table's rows with its indexes.",
		"A row takes two bytes for each index.", &s->deep_memory, 64 * 1024, 16,
		2 * 1024 * 1024 - 1, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	define_interval("bgverify.history_retention",
					"Time for which closed findings and passes are kept.",
					&s->history_retention, 90 * SECS_PER_DAY);
	define_interval(
		"bgverify.overdue_after",
		"Time without a complete pass that is a warning; 0 means never.",
		&s->overdue_after, 7 * SECS_PER_DAY);
	define_interval(
		"bgverify.remind_after",
		"Time after which an unacknowledged error is alerted again; 0 means never.",
		&s->remind_after, SECS_PER_DAY);
	define_text(
		"bgverify.node_name",
		"Name of this server in views and alerts; empty means host:port.",
		&s->node_name, NULL);
	define_text("bgverify.webhook_file", "File that lists the alert endpoints.",
				&s->webhook_file, NULL);
	define_text("bgverify.window", "Daily hours for scheduled passes.",
				&s->window, check_window);
	define_text("bgverify.exclude_databases",
				"Databases that passes leave out.", &s->exclude_databases,
				check_name_list);
	define_text("bgverify.exclude_tablespaces",
				"Tablespaces that passes leave out.", &s->exclude_tablespaces,
				check_name_list);
	define_text("bgverify.peers",
				"Connection string whose host list names every node.",
				&s->peers, check_peers);
	DefineCustomIntVariable(
		"bgverify.peer_timeout",
		"Longest wait for a peer to answer, or to catch up.", NULL,
		&s->peer_timeout, 10, 1, SECS_PER_DAY, PGC_SIGHUP, GUC_UNIT_S, NULL,
		NULL, NULL);
	DefineCustomBoolVariable(
		"bgverify.auto_repair", "Repairs findings without being asked.", NULL,
		&s->auto_repair, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("bgverify");
}

const char *
bgv_node_name(void)
{
	static char name[HOST_NAME_MAX + sizeof(":65535")];

	if (bgv_settings.node_name[0] != '\0')
		return bgv_settings.node_name;
	if (name[0] == '\0')
	{
		gethostname(name, HOST_NAME_MAX);
		sprintf(name + strlen(name), ":%d", PostPortNumber);
	}
	return name;
}

/* The first moment, not before "from", at which bgverify.window is open. */
TimestampTz
bgv_window_opens(TimestampTz from)
{
	pg_time_t seconds = timestamptz_to_time_t(from);
	const struct pg_tm *local;
	int opens;
	int closes;
	int minute;

	if (!parse_window(bgv_settings.window, &opens, &closes))
		return from;
	local = pg_localtime(&seconds, session_timezone);
	minute = local->tm_hour * MINS_PER_HOUR + local->tm_min;
	if (opens < closes ? (minute >= opens && minute < closes)
					   : (minute >= opens || minute < closes))
		return from;
	minute = (opens - minute + MINUTES_PER_DAY) % MINUTES_PER_DAY;
	return time_t_to_timestamptz(seconds - local->tm_sec) +
		   minute * USECS_PER_MINUTE;
}

bool
bgv_list_contains(const char *list, const char *name)
{
	char *copy = pstrdup(list);
	List *names;
	ListCell *cell;
	bool found = false;

	SplitIdentifierString(copy, ',', &names);
	foreach(cell, names)
		found |= strcmp(lfirst(cell), name) == 0;
	list_free(names);
	pfree(copy);
	return found;
}
