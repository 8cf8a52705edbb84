/*
 * oddstate.c
 *	  State files with a right CRC and random values, for a server to start
 *with.
 */
#include "postgres.h"

#include "catalog/pg_tablespace_d.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "sample.h"

#define SAMPLES 40

static BgvSavedState state;
static BgvSavedState sample;

/* A file of no database is dismissed at once, and would try little. */
static void
aim_at(BgvFork *fork, BlockNumber *first, BlockNumber *last, Oid number)
{
	if (sample_below(4) == 0)
		return;
	*fork = (BgvFork){MyDatabaseId, DEFAULTTABLESPACE_OID,
					  sample_below(8) ? number : InvalidOid, fork->fork};

	/* Billions of blocks only take long. */
	if (BlockNumberIsValid(*last) && sample_below(2))
		*last %= 20;
	if (BlockNumberIsValid(*last))
		*first = *last - Min(*last, *first % 200);
}

static void
add_sample(Oid number)
{
	state_clear(&sample);
	sample_state(&sample);
	for (int i = 0; i < sample.finding_count; i++)
	{
		BgvFinding *finding = &state.findings[state.finding_count++];

		*finding = sample.findings[i];
		finding->id = state.finding_count;
		finding->names.relid *= sample_below(2);
		finding->closed_reason *= sample_below(2);
		aim_at(&finding->fork, &finding->first, &finding->last, number);
	}
	for (int i = 0; i < sample.suspect_count; i++)
	{
		BgvSuspect *suspect = &state.suspects[state.suspect_count++];

		*suspect = sample.suspects[i];
		aim_at(&suspect->fork, &suspect->first, &suspect->last, number);
	}
	for (int i = 0; i < sample.outbox.count; i++)
	{
		BgvEvent *event = &state.outbox.events[state.outbox.count++];

		*event = sample.outbox.events[i];
		event->serial = state.outbox.last_serial = state.outbox.count;
		event->subject = (int64) sample_below(PG_INT64_MAX / 2);
		for (int j = 0; j < event->shown; j++)
			event->finding_ids[j] %= SAMPLES;
	}
}

/*
 * Takes a seed, the identity of the directory, a relation's file number, and
 * the name that all endpoints have, or "" for one each.
 */
PG_FUNCTION_INFO_V1(odd_state_file);
Datum
odd_state_file(PG_FUNCTION_ARGS)
{
	const char *endpoint = text_to_cstring(PG_GETARG_TEXT_PP(3));
	StringInfoData bytes;

	sample_seed(PG_GETARG_INT32(0));
	state_clear(&state);
	sample_state(&state);
	state.finding_count = state.suspect_count = state.outbox.count = 0;
	for (int i = 0; i < SAMPLES; i++)
		add_sample(PG_GETARG_OID(2));
	state.identity = PG_GETARG_INT64(1);
	state.last_finding_id += state.finding_count;
	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
		strlcpy(state.outbox.endpoints[i].name,
				endpoint[0] ? endpoint : psprintf("e%d", i), NAMEDATALEN);
	initStringInfo(&bytes);
	bgv_state_encode(&state, &bytes);
	PG_RETURN_BYTEA_P(cstring_to_text_with_len(bytes.data, bytes.len));
}
