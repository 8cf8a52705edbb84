/*
 * strictreads.c
 *	  Notes whether any process has turned on a setting that makes a buffer of
 *	  a page that fails the server's checks.  Runs in every process.
 *
 * A buffer does not record how it was read.  But these settings are the only
 * way past the checks for a main fork, and the note lives exactly as long as
 * shared buffers do.  So until it is made, no buffer stems from such a page.
 */
#include "postgres.h"

#include "compat.h"
#include "judge/strictreads.h"

typedef struct LenientSetting
{
	const char *name;
	GucBoolAssignHook hook;
	GucBoolAssignHook previous_hook;
} LenientSetting;

static void assign_zeroing(bool value, void *extra);
static void assign_ignoring(bool value, void *extra);

static LenientSetting settings[] = {
	{"zero_damaged_pages", assign_zeroing},
	{"ignore_checksum_failure", assign_ignoring},
};

static volatile bool *was_lenient;

/* Runs before the value takes effect, however it is set. */
static void
assign(const LenientSetting *setting, bool value, void *extra)
{
	/* The logger reloads too, but has let go of shared memory. */
	if (value && (!IsUnderPostmaster || MyProc != NULL))
	{
		*was_lenient = true;
		pg_memory_barrier();
	}
	if (setting->previous_hook != NULL)
		setting->previous_hook(value, extra);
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
		settings[i].previous_hook = record->assign_hook;
		record->assign_hook = settings[i].hook;
	}
}

const BgvSharedArea bgv_strict_reads_area = {"bgverify strict reads",
											 sizeof(bool), .attach = attach};

/* The answer covers a buffer that was locked or copied before the call. */
bool
bgv_reads_were_strict(void)
{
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
