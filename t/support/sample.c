/*
 * sample.c
 *	  Seeded random values and saved states, for the property tests and the
 *	  fuzz targets.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "sample.h"

static uint64 generator;

void
sample_seed(uint64 seed)
{
	generator = seed;
}

static uint64
next_half(void)
{
	generator = generator * UINT64CONST(6364136223846793005) + 1;
	return generator >> 32;
}

uint64
sample_below(uint64 limit)
{
	uint64 high = next_half();

	return (high << 32 | next_half()) % limit;
}

/* Numbers of each length are equally likely, and the largest is common. */
static uint64
sample_bits(int most)
{
	uint64 largest = PG_UINT64_MAX >> (64 - most) >> sample_below(most);

	return sample_below(4) == 0 ? largest : sample_below(largest);
}

uint32
sample_word(void)
{
	return sample_bits(32);
}

static void
sample_text(char *text, size_t size)
{
	size_t length = sample_below(8) == 0 ? size - 1 : sample_below(12);

	for (size_t i = 0; i < length; i++)
		text[i] = (char) (1 + sample_below(255));
}

#define TEXT(field) sample_text(field, sizeof(field))
#define NUMBER() ((int64) sample_bits(61))
#define FLAG() (sample_below(2) == 1)

static void
sample_fork(BgvFork *fork)
{
	fork->database = sample_word();
	fork->tablespace = sample_word();
	fork->number = sample_word();
	fork->fork = sample_below(MAX_FORKNUM + 1);
}

static void
sample_blocks(BlockNumber *first, BlockNumber *last)
{
	*last = sample_word();
	*first = BlockNumberIsValid(*last) ? sample_below(*last + 1) : *last;
}

static void
sample_pass(BgvPass *pass)
{
	pass->id = 1 + NUMBER();
	pass->trigger = sample_below(BGV_TRIGGERS);
	pass->deep = FLAG();
	pass->started_at = NUMBER();
	pass->finished_at = NUMBER();
	pass->outcome = sample_below(BGV_OUTCOMES);
	sample_fork(&pass->position);
	pass->position_block = sample_word();
	pass->files = NUMBER();
	pass->pages_verified = NUMBER();
	pass->pages_skipped = NUMBER();
	pass->in_history = FLAG();
	TEXT(pass->omission);
}

static void
sample_event(BgvEvent *event)
{
	event->serial = NUMBER();
	event->type = sample_below(BGV_EVENT_TYPES);
	event->pending = sample_below(bgv_endpoint_bit(BGV_MAX_ENDPOINTS));
	event->at = NUMBER();
	event->resolves = FLAG();
	TEXT(event->reason);
	event->shown = sample_below(BGV_EVENT_FINDINGS + 1);
	for (int i = 0; i < event->shown; i++)
		event->finding_ids[i] = NUMBER();
}

static void
sample_finding(BgvFinding *finding, int64 id)
{
	finding->id = id;
	finding->kind = sample_below(BGV_KINDS);
	finding->severity = sample_below(BGV_SEVERITIES);
	finding->source = sample_below(BGV_SOURCES);
	sample_fork(&finding->fork);
	sample_blocks(&finding->first, &finding->last);
	finding->has_gaps = FLAG();
	finding->wal_end = sample_bits(64);
	finding->fate = sample_below(BGV_FATES);
	finding->mark.xid = sample_word();
	finding->landmarks.count = sample_below(BGV_MAX_LANDMARKS + 1);
	for (int i = 0; i < finding->landmarks.count; i++)
		finding->landmarks.items[i] =
			(BgvLandmark){sample_word(), sample_word()};
	finding->first_seen = NUMBER();
	finding->last_seen = NUMBER();
	finding->acknowledged_at = NUMBER();
	finding->closed_reason = sample_below(BGV_CLOSED_REASONS);
	finding->names.relid = sample_word();
	TEXT(finding->names.datname);
	TEXT(finding->names.relation);
	TEXT(finding->path);
	TEXT(finding->detail);
	TEXT(finding->note);
}

/* Fills a zeroed state. */
void
sample_state(BgvSavedState *state)
{
	BgvOutbox *outbox = &state->outbox;

	state->identity = sample_word();
	state->saved_at = (BgvClockReading){NUMBER(), NUMBER()};
	state->passes.node_id = NUMBER();
	state->passes.lacked_checksums = FLAG();
	state->passes.paused = FLAG();
	state->passes.last_complete = NUMBER();
	sample_pass(&state->passes.current);
	sample_pass(&state->passes.recent[sample_below(BGV_RECENT_PASSES)]);
	TEXT(outbox->endpoints[sample_below(BGV_MAX_ENDPOINTS)].name);
	outbox->count = sample_below(4);
	for (int i = 0; i < outbox->count; i++)
		sample_event(&outbox->events[i]);
	state->suspect_count = sample_below(4);
	for (int i = 0; i < state->suspect_count; i++)
	{
		BgvSuspect *suspect = &state->suspects[i];

		suspect->suspicion = sample_below(BGV_SUSPICIONS);
		sample_fork(&suspect->fork);
		sample_blocks(&suspect->first, &suspect->last);
		suspect->seen_lsn = sample_bits(64);
	}
	state->last_finding_id = 4 + NUMBER();
	state->finding_count = sample_below(4);
	for (int i = 0; i < state->finding_count; i++)
		sample_finding(&state->findings[i], state->last_finding_id - i);
}

/* The size of the part that is in use.  The whole is many megabytes. */
static size_t
used_size(const BgvSavedState *state)
{
	return offsetof(BgvSavedState, findings) +
		   state->finding_count * sizeof(BgvFinding);
}

void
state_clear(BgvSavedState *state)
{
	memset(state, 0, used_size(state));
}

/* Makes the last four bytes the right CRC for the rest. */
void
state_seal(char *bytes, size_t length)
{
	pg_crc32c crc;

	if (length < sizeof(crc))
		return;
	length -= sizeof(crc);
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, length);
	FIN_CRC32C(crc);
	for (size_t i = 0; i < sizeof(crc); i++)
		bytes[length + i] = (char) (crc >> 8 * i);
}

bool
state_survives_round_trip(BgvSavedState *state)
{
	static BgvSavedState copy;
	StringInfoData bytes;
	bool same;

	initStringInfo(&bytes);
	bgv_state_encode(state, &bytes);
	state_clear(&copy);
	same = bgv_state_decode(bytes.data, bytes.len, &copy) == NULL &&
		   memcmp(state, &copy, used_size(state)) == 0;
	pfree(bytes.data);
	return same;
}
