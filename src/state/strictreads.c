/*
 * strictreads.c
 *	  Notes whether any process has turned on a setting that makes a buffer of
 *	  a page that fails the server's checks.  Runs in every process.
 *
 * A buffer does not record how it was read.  But these settings are the only
 * way past the checks for a main fork, and the note lives exactly as long as
 * shared buffers do.  So until it is made, no buffer stems from such a page.
 *
 * Another module may replace a hook, in every process or only in the one that
 * loads it, and need not call ours.  So a process also makes the note if it
 * finds a hook replaced.  It looks whenever the setting is changed, from both a
 * check hook and an assign hook so that either will do, and before it relies
 * on the note.
 */
#include "postgres.h"

#include "compat.h"
#include "state/changes.h"
#include "state/strictreads.h"

typedef struct LenientSetting
{
	const char *name;
	GucBoolCheckHook check;
	GucBoolAssignHook assign;
	GucBoolCheckHook previous_check;
	GucBoolAssignHook previous_assign;
	struct config_bool *record;
} LenientSetting;

static bool check_zeroing(bool *value, void **extra, GucSource source);
static bool check_ignoring(bool *value, void **extra, GucSource source);
static void assign_zeroing(bool value, void *extra);
static void assign_ignoring(bool value, void *extra);

static LenientSetting settings[] = {
	{"zero_damaged_pages", check_zeroing, assign_zeroing},
	{"ignore_checksum_failure", check_ignoring, assign_ignoring},
};

static volatile bool *was_lenient;

/* Notes if this process may be about to read leniently, or do so unseen. */
static void
watch(const LenientSetting *setting, bool value)
{
	bool hooked = setting->record->check_hook == setting->check &&
				  setting->record->assign_hook == setting->assign;

	/* The logger reloads too, but has let go of shared memory. */
	if ((!value && hooked) || (IsUnderPostmaster && MyProc == NULL) ||
		*was_lenient)
		return;
	*was_lenient = true;
	pg_memory_barrier();

	/* The state file keeps it for the findings that are open. */
	if (IsUnderPostmaster)
		bgv_state_changed();
}

/* A value that is checked need not take effect, as in ALTER ROLE ... SET. */
static bool
check(const LenientSetting *setting, bool *value, void **extra,
	  GucSource source)
{
	watch(setting, false);
	return setting->previous_check == NULL ||
		   setting->previous_check(value, extra, source);
}

/* Runs before the value takes effect, however it is set. */
static void
assign(const LenientSetting *setting, bool value, void *extra)
{
	watch(setting, value);
	if (setting->previous_assign != NULL)
		setting->previous_assign(value, extra);
}

static bool
check_zeroing(bool *value, void **extra, GucSource source)
{
	return check(&settings[0], value, extra, source);
}

static bool
check_ignoring(bool *value, void **extra, GucSource source)
{
	return check(&settings[1], value, extra, source);
}

static void
assign_zeroing(bool value, void *extra)
{
	assign(&settings[0], value, extra);
}

static void
assign_ignoring(bool value, void *extra)
{
	assign(&settings[1], value, extra);
}

/* Runs in the postmaster, whose children inherit the hooks. */
static void
attach(void *memory, LWLock *lock)
{
	bool hooked = was_lenient != NULL;

	was_lenient = memory;
	for (size_t i = 0; i < lengthof(settings); i++)
	{
		struct config_bool *record =
			(struct config_bool *) bgv_find_setting(settings[i].name);

		if (*record->variable)
			*was_lenient = true;
		if (hooked)
			continue;
		settings[i].record = record;
		settings[i].previous_check = record->check_hook;
		settings[i].previous_assign = record->assign_hook;
		record->check_hook = settings[i].check;
		record->assign_hook = settings[i].assign;
	}
}

const BgvSharedArea bgv_strict_reads_area = {"bgverify strict reads",
											 sizeof(bool), .attach = attach};

/* The answer covers a buffer that was locked or copied before the call. */
bool
bgv_reads_were_strict(void)
{
	for (size_t i = 0; i < lengthof(settings); i++)
		watch(&settings[i], false);
	pg_memory_barrier();
	return !*was_lenient;
}

/* For this session, until the current subtransaction is rolled back. */
void
bgv_make_reads_strict(void)
{
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i].name, "off", PGC_SUSET, PGC_S_SESSION);
}
