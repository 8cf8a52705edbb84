/*
 * runas.c
 *	  The one door to code that users can define: expressions, operator
 *	  classes, domain checks and triggers.  Used by workers and sessions.
 *
 * Such code must not gain the caller's rights, which may be a superuser's.
 * Nor may the caller steer it, as search_path would put a function of the
 * caller's in its way, to be run with the owner's rights.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/acl.h"

#include "compat.h"
#include "db/runas.h"

typedef struct Setting
{
	const char *name;
	const char *values[BGV_SETTING_SETS];
} Setting;

/* These decide what code runs, or whether it sees damage.  They never vary. */
static const Setting guards[] = {
	{"search_path", {"pg_catalog, pg_temp"}},
	{"zero_damaged_pages", {"off"}},
	{"ignore_checksum_failure", {"off"}},
	{"exit_on_error", {"off"}},
	{"row_security", {"on"}},
	{"jit", {"off"}},
	{"max_parallel_workers_per_gather", {"0"}},
};

/*
 * These change the results of functions.  The pinned values are the server's
 * built-in ones.  Every real time zone lies between the other two.
 */
static const Setting influences[] = {
	{"TimeZone", {"GMT", "<+1430>-14:30", "<-1230>+12:30"}},
	{"timezone_abbreviations", {"Default"}},
	{"DateStyle", {"ISO, MDY", "German, DMY", "SQL, YMD"}},
	{"IntervalStyle", {"postgres", "iso_8601", "sql_standard"}},
	{"extra_float_digits", {"1", "0", "-15"}},
	{"bytea_output", {"hex", "escape"}},
	{"xmlbinary", {"base64", "hex"}},
	{"xmloption", {"content", "document"}},
	{"default_text_search_config",
	 {"pg_catalog.simple", "pg_catalog.english", "pg_catalog.german"}},
	{"lc_monetary", {"C"}},
	{"lc_numeric", {"C"}},
	{"lc_time", {"C"}},
	{"array_nulls", {"on", "off"}},
	{"quote_all_identifiers", {"off", "on"}},
	{"transform_null_equals", {"off", "on"}},
	{"standard_conforming_strings", {"on"}},
	{"backslash_quote", {"safe_encoding"}},
};

/* Lasts until bgv_return_to().  Setting is slow, so a right value stays. */
void
bgv_pin_setting(const char *name, const char *value)
{
	const char *current = GetConfigOption(name, false, false);

	if (current == NULL || strcmp(current, value) != 0)
		(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, ERROR, false);
}

static const char *
value_in(const Setting *setting, BgvSettingSet settings)
{
	if (settings == BGV_SETTINGS_CONFIGURED)
		return pstrdup(GetConfigOptionResetString(setting->name));
	return setting->values[settings] != NULL
			   ? setting->values[settings]
			   : setting->values[BGV_SETTINGS_PINNED];
}

/* Needs a transaction or a subtransaction, whose abort undoes all of this. */
BgvCaller
bgv_run_as(Oid owner, BgvSettingSet settings)
{
	BgvCaller caller;

	GetUserIdAndSecContext(&caller.user, &caller.security_context);
	caller.settings_level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(guards); i++)
		bgv_pin_setting(guards[i].name, guards[i].values[BGV_SETTINGS_PINNED]);
	for (size_t i = 0; i < lengthof(influences); i++)
		bgv_pin_setting(influences[i].name, value_in(&influences[i], settings));
	SetUserIdAndSecContext(owner, caller.security_context |
									  SECURITY_RESTRICTED_OPERATION);
	return caller;
}

/*
 * Call before code that may name relations or types.  No search_path keeps a
 * session's temporary schema out, and a view there could call anything.
 */
void
bgv_refuse_temporary_schema(Oid owner)
{
	Oid schema;
	Oid toast_schema;

	GetTempNamespaceState(&schema, &toast_schema);
	if (OidIsValid(schema) && !has_privs_of_role(GetOuterUserId(), owner))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"cannot run another role's code in a session that has made temporary objects"),
			errhint("Use a new session."));
}

/* Also undoes every SET that the owner's code has run. */
void
bgv_return_to(BgvCaller caller)
{
	AtEOXact_GUC(false, caller.settings_level);
	SetUserIdAndSecContext(caller.user, caller.security_context);
}
