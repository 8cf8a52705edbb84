/*
 * statefile.c
 *	  The postmaster loads the state file whenever it makes shared memory, and
 *	  the reporter saves it.  Neither may fail for the file's sake.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "access/xlog.h"
#include "storage/fd.h"
#include "utils/timestamp.h"

#include "io/ownfile.h"
#include "state/codec.h"
#include "state/evidence.h"
#include "state/statefile.h"
#include "state/strictreads.h"
#include "text.h"

#define STATE_PATH BGV_DIRECTORY "/state"
#define SET_ASIDE_PATH STATE_PATH ".damaged"

/* A fresh mapping is zero without being touched, and is given back whole. */
static BgvSavedState *
allocate_state(void)
{
	void *memory = mmap(NULL, sizeof(BgvSavedState), PROT_READ | PROT_WRITE,
						MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return memory;
}

/* The ledger stays: it knows by itself what holds for this node. */
static void
start_afresh(void)
{
	bgv_clock_start((BgvClockReading){0});
	bgv_passes_start_afresh();

	bgv_evidence_discard_all();
	bgv_deeplog_remove(NULL);
}

static void
install(BgvSavedState *state)
{
	bgv_clock_start(state->saved_at);
	bgv_passes_restore(&state->passes);
	bgv_rounds_restore(&state->rounds);
	bgv_outbox_restore(&state->outbox);
	bgv_suspects_restore(state->suspects, state->suspect_count);
	bgv_store_restore(state->findings, state->finding_count,
					  state->last_finding_id);
}

static void
report_damage(const char *fault)
{
	bgv_notice_set(BGV_NOTICE_STATE_DAMAGE,
				   psprintf("the state file \"%s\" could not be loaded (%s)",
							STATE_PATH, fault));
	ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("bgverify could not load its state file \"%s\": %s",
				   STATE_PATH, fault),
			errdetail("It is kept as \"%s\", and verification starts afresh.",
					  SET_ASIDE_PATH));
	rename(STATE_PATH, SET_ASIDE_PATH);
}

void
bgv_statefile_load(void)
{
	BgvSavedState *state = allocate_state();
	StringInfoData bytes;
	int error = bgv_read_file(STATE_PATH, sizeof(BgvSavedState), &bytes);
	const char *fault = error != 0
							? strerror(error)
							: bgv_state_decode(bytes.data, bytes.len, state);

	if (fault != NULL)
	{
		if (error != ENOENT)
			report_damage(fault);
		start_afresh();
	}
	else if (state->identity != bgv_own_directory_identity() ||
			 access(BACKUP_LABEL_FILE, F_OK) == 0)
	{
		ereport(
			LOG,
			errmsg("bgverify starts afresh, as this data directory is a copy"));
		unlink(STATE_PATH);
		start_afresh();
	}
	else
		install(state);
	pfree(bytes.data);
	munmap(state, sizeof(BgvSavedState));
}

/*
 * Damage moves from the pass's position to the suspects and on to the
 * findings.  Copying in that order can see it twice, but cannot miss it.
 */
static void
collect(BgvSavedState *state)
{
	int cursor = 0;

	state->identity = bgv_own_directory_identity();

	bgv_passes_copy(&state->passes);
	bgv_rounds_copy(&state->rounds);
	state->suspect_count =
		bgv_suspects_copy(bgv_pass_suspects(), state->suspects);
	while (state->finding_count < BGV_FINDING_SLOTS &&
		   bgv_store_next(&cursor, NULL, NULL,
						  &state->findings[state->finding_count]))
		state->finding_count++;

	/* The note of a lenient read is lost with shared memory. */
	for (int i = 0; i < state->finding_count && !bgv_reads_were_strict(); i++)
		state->findings[i].exposed = true;
	state->last_finding_id = bgv_store_counts().last_id;

	bgv_outbox_copy(&state->outbox);

	/* Last, so that no time in the file is later. */
	state->saved_at = bgv_clock_read();
}

bool
bgv_statefile_save(void)
{
	BgvSavedState *state = allocate_state();
	char problem[BGV_SENTENCE_SIZE] = "";
	bool failed_before = bgv_notice_is_set(BGV_NOTICE_STATE_ERROR);
	StringInfoData bytes;
	int error;

	collect(state);
	initStringInfo(&bytes);
	bgv_state_encode(state, &bytes);
	munmap(state, sizeof(BgvSavedState));
	error = bgv_replace_file(STATE_PATH, bytes.data, bytes.len);
	pfree(bytes.data);

	if (error != 0)
		BGV_PRINT_TEXT(problem, "could not write the state file \"%s\" (%s)",
					   STATE_PATH, strerror(error));
	bgv_notice_set(BGV_NOTICE_STATE_ERROR, problem);
	if (error != 0 && !failed_before)
		ereport(
			WARNING, errcode(ERRCODE_IO_ERROR), errmsg("bgverify %s", problem),
			errdetail(
				"Verification and alerts go on, but a restart would lose their state."));
	else if (error == 0 && failed_before)
		ereport(LOG, errmsg("bgverify can write its state file again"));
	return error == 0;
}
