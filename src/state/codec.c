/*
 * codec.c
 *	  Turns the saved state into bytes and back.  Pure functions.
 *
 * The file is the magic, the version, the directory's identity, the fields in
 * the order below, and a CRC-32C of all that.  The first three and the last
 * are four bytes each, low byte first.  A number is written seven bits at a
 * time, and text is its length and bytes.  So the format depends on neither
 * the structs nor the machine.
 *
 * One set of functions both writes and reads.  To add a field, raise
 * BGV_STATE_VERSION and code the field only "if (codec->version >= N)".
 */
#include "postgres.h"

#include "catalog/pg_tablespace_d.h"

#include "crc.h"
#include "state/codec.h"

#define MAGIC 0x53564742 /* "BGVS" */

/* Keeps sums of times and of counts far from overflow. */
#define NUMBER_LIMIT ((uint64) 1 << 62)

typedef struct Codec
{
	StringInfo output; /* NULL when reading */
	const unsigned char *input;
	const unsigned char *input_end;
	uint32 version;
	bool failed;
} Codec;

static uint8
code_byte(Codec *codec, uint8 byte)
{
	if (codec->output != NULL)
	{
		appendStringInfoCharMacro(codec->output, (char) byte);
		return byte;
	}
	codec->failed |= codec->input == codec->input_end;
	return codec->failed ? 0 : *codec->input++;
}

static uint32
code_word(Codec *codec, uint32 word)
{
	uint32 result = 0;

	for (int shift = 0; shift < 32; shift += 8)
		result |= (uint32) code_byte(codec, word >> shift) << shift;
	return result;
}

/* Returns the value written or read; 0 if the input's is above "largest". */
static uint64
code_number(Codec *codec, uint64 value, uint64 largest)
{
	uint64 result = 0;
	uint8 byte = 0x80;

	for (int shift = 0; shift < 64 && (byte & 0x80); shift += 7)
	{
		byte = code_byte(codec, (value & 0x7F) | (value > 0x7F ? 0x80 : 0));
		result |= (uint64) (byte & 0x7F) << shift;
		value >>= 7;
	}
	codec->failed |=
		codec->output == NULL && (result > largest || (byte & 0x80));
	return codec->failed ? 0 : result;
}

/* When reading, the field is not looked at: it may be uninitialized. */
#define UP_TO(field, largest)                                                  \
	((field) = (__typeof__(field)) code_number(                                \
		 codec, codec->output ? (uint64) (field) : 0, largest))
#define FLAG(field) UP_TO(field, 1)
#define ENUM(field, count) UP_TO(field, (count) -1)
#define WORD(field) UP_TO(field, PG_UINT32_MAX)
#define NUMBER(field) UP_TO(field, NUMBER_LIMIT)
#define LSN(field) UP_TO(field, PG_UINT64_MAX)
#define TEXT(field) code_text(codec, field, sizeof(field))

static void
code_text(Codec *codec, char *text, size_t size)
{
	size_t length =
		code_number(codec, codec->output ? strlen(text) : 0, size - 1);

	if (codec->output != NULL)
	{
		appendBinaryStringInfo(codec->output, text, (int) length);
		return;
	}
	for (size_t i = 0; i < length; i++)
	{
		text[i] = (char) code_byte(codec, 0);
		codec->failed |= text[i] == '\0';
	}
	text[length] = '\0';
}

/* These two pass over what only formats 1 and 2 have. */
static void
skip_old_number(Codec *codec)
{
	if (codec->version < 3)
		(void) code_number(codec, 0, NUMBER_LIMIT);
}

static void
skip_old_text(Codec *codec)
{
	char text[BGV_SENTENCE_SIZE] = "";

	if (codec->version < 3)
		TEXT(text);
}

static void
code_fork(Codec *codec, BgvFork *fork)
{
	WORD(fork->database);
	WORD(fork->tablespace);
	WORD(fork->number);
	UP_TO(fork->fork, MAX_FORKNUM);

	/* The server's function for paths asserts this. */
	codec->failed |= codec->output == NULL &&
					 fork->tablespace == GLOBALTABLESPACE_OID &&
					 OidIsValid(fork->database);
}

static void
code_blocks(Codec *codec, BlockNumber *first, BlockNumber *last)
{
	WORD(*first);
	WORD(*last);
	codec->failed |= *first > *last ||
					 BlockNumberIsValid(*first) != BlockNumberIsValid(*last);
}

static void
code_pass(Codec *codec, BgvPass *pass)
{
	if (NUMBER(pass->id) == 0)
	{
		*pass = (BgvPass){0};
		return;
	}
	ENUM(pass->trigger, BGV_TRIGGERS);
	FLAG(pass->deep);
	FLAG(pass->ends_with_caller);
	NUMBER(pass->started_at);
	NUMBER(pass->finished_at);
	ENUM(pass->outcome, BGV_OUTCOMES);
	code_fork(codec, &pass->position);
	WORD(pass->position_block);
	for (int i = 0; i < 4; i++)
		skip_old_number(codec); /* the position of its deep checks */
	NUMBER(pass->files);
	NUMBER(pass->pages_verified);
	NUMBER(pass->pages_from_cache);
	NUMBER(pass->pages_skipped);
	NUMBER(pass->pages_excluded);
	NUMBER(pass->suspects_dismissed);
	NUMBER(pass->deep_skipped);
	NUMBER(pass->errors);
	NUMBER(pass->warnings);
	FLAG(pass->direct_refused);
	TEXT(pass->omission);
	skip_old_text(codec); /* the extensions that they lacked */
	FLAG(pass->in_history);
}

static void
code_passes(Codec *codec, BgvPassState *passes)
{
	NUMBER(passes->node_id);
	NUMBER(passes->created_at);
	if (codec->version >= 2)
		FLAG(passes->lacked_checksums);
	FLAG(passes->paused);
	FLAG(passes->start_requested);
	NUMBER(passes->last_pass_id);
	NUMBER(passes->last_started);
	NUMBER(passes->last_complete);
	skip_old_number(codec); /* when deep checks last ran */
	NUMBER(passes->passes_finished);
	NUMBER(passes->pages_verified);
	skip_old_text(codec);
	code_pass(codec, &passes->current);
	code_pass(codec, &passes->suspended);
	code_pass(codec, &passes->last);
	for (int i = 0; i < BGV_RECENT_PASSES; i++)
		code_pass(codec, &passes->recent[i]);
}

static void
code_round(Codec *codec, BgvRound *round)
{
	NUMBER(round->started);
	NUMBER(round->finished);
	NUMBER(round->pass_id);
	FLAG(round->is_requested);
	WORD(round->position.database);
	WORD(round->position.table);
	WORD(round->position.block);
	WORD(round->position.index);
	FLAG(round->has_shared_catalogs);
	ENUM(round->given_up, BGV_DEEP_OUTCOMES);
	NUMBER(round->skipped);
	TEXT(round->missing);
	TEXT(round->omission);
}

static void
code_rounds(Codec *codec, BgvRoundState *rounds)
{
	for (int i = 0; i < BGV_ROUND_KINDS; i++)
		code_round(codec, &rounds->current[i]);
	code_round(codec, &rounds->last);
	NUMBER(rounds->finished);
}

static void
code_event(Codec *codec, BgvEvent *event)
{
	NUMBER(event->serial);
	ENUM(event->type, BGV_EVENT_TYPES);
	ENUM(event->severity, BGV_SEVERITIES);
	ENUM(event->pending, bgv_endpoint_bit(BGV_MAX_ENDPOINTS));
	NUMBER(event->at);
	NUMBER(event->since);
	NUMBER(event->subject);
	FLAG(event->reminder);
	FLAG(event->resolves);
	ENUM(event->health, BGV_HEALTHS);
	TEXT(event->reason);
	UP_TO(event->total, BGV_FINDING_SLOTS);
	UP_TO(event->shown, BGV_EVENT_FINDINGS);
	for (int i = 0; i < event->shown; i++)
		NUMBER(event->finding_ids[i]);
}

static void
code_outbox(Codec *codec, BgvOutbox *outbox)
{
	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
	{
		BgvEndpointState *endpoint = &outbox->endpoints[i];

		TEXT(endpoint->name);
		ENUM(endpoint->format, BGV_FORMATS);
		ENUM(endpoint->min_severity, BGV_SEVERITIES);
		FLAG(endpoint->wants_passes);
		FLAG(endpoint->needs_catch_up);
		NUMBER(endpoint->last_success);
		TEXT(endpoint->last_error);
	}
	ENUM(outbox->trouble, BGV_TROUBLES);
	NUMBER(outbox->trouble_since);
	NUMBER(outbox->last_serial);
	UP_TO(outbox->count, BGV_MAX_EVENTS);
	for (int i = 0; i < outbox->count && !codec->failed; i++)
		code_event(codec, &outbox->events[i]);
}

static void
code_suspect(Codec *codec, BgvSuspect *suspect)
{
	ENUM(suspect->suspicion, BGV_SUSPICIONS);
	code_fork(codec, &suspect->fork);
	code_blocks(codec, &suspect->first, &suspect->last);
	LSN(suspect->seen_lsn);
	WORD(suspect->seen_relid);
	WORD(suspect->horizon);
	if (codec->version >= 3)
		LSN(suspect->least_lsn);
}

/* What decides whether a finding may close. */
static void
code_proofs(Codec *codec, BgvFinding *finding)
{
	ENUM(finding->fate, BGV_FATES);
	WORD(finding->mark.xid);
	WORD(finding->mark.tablespace);
	WORD(finding->mark.number);
	WORD(finding->names.table_relid);
	LSN(finding->redo);
	WORD(finding->horizon);
	FLAG(finding->found_on_standby);
	FLAG(finding->held_no_data);
	FLAG(finding->had_copy);
	FLAG(finding->was_written_over);
	FLAG(finding->exposed);
	UP_TO(finding->landmarks.count, BGV_MAX_LANDMARKS);
	for (int i = 0; i < finding->landmarks.count; i++)
	{
		WORD(finding->landmarks.items[i].block);
		WORD(finding->landmarks.items[i].hash);
		WORD(finding->landmarks.items[i].xmax);
	}
}

static void
code_finding(Codec *codec, BgvFinding *finding)
{
	NUMBER(finding->id);
	ENUM(finding->kind, BGV_KINDS);
	ENUM(finding->severity, BGV_SEVERITIES);
	ENUM(finding->source, BGV_SOURCES);
	code_fork(codec, &finding->fork);
	code_blocks(codec, &finding->first, &finding->last);
	FLAG(finding->has_gaps);
	LSN(finding->wal_end);
	LSN(finding->stale_lsn);
	if (codec->version >= 3)
		code_proofs(codec, finding);
	else
	{
		bool buffer_lost = code_number(codec, 0, 1);

		finding->had_copy = !buffer_lost;
		finding->redo = finding->wal_end;

		/* An oversized segment, or one with only zeros after it. */
		finding->held_no_data = finding->source == BGV_SOURCE_SEGMENTS &&
								(finding->severity != BGV_ERROR ||
								 (BlockNumberIsValid(finding->first) &&
								  finding->first == finding->last));
	}
	NUMBER(finding->first_seen);
	NUMBER(finding->last_seen);
	NUMBER(finding->acknowledged_at);
	NUMBER(finding->closed_at);
	ENUM(finding->closed_reason, BGV_CLOSED_REASONS);
	NUMBER(finding->alert_id);
	NUMBER(finding->announced_at);
	FLAG(finding->close_announced);
	FLAG(finding->in_history);
	WORD(finding->names.relid);
	UP_TO(finding->names.relkind, 'z');
	UP_TO(finding->names.table_relkind, 'z');
	FLAG(finding->names.needs_plain_reindex);
	TEXT(finding->names.datname);
	TEXT(finding->names.relation);
	TEXT(finding->names.table_name);
	TEXT(finding->path);
	TEXT(finding->detail);
	TEXT(finding->note);
	if (codec->version >= 3)
		ENUM(finding->index_fault, BGV_INDEX_FAULTS);
}

static void
code_state(Codec *codec, BgvSavedState *state)
{
	state->identity = code_word(codec, state->identity);
	if (codec->version >= 3)
	{
		NUMBER(state->saved_at.steady);
		NUMBER(state->saved_at.wall);
	}
	code_passes(codec, &state->passes);
	if (codec->version >= 3)
		code_rounds(codec, &state->rounds);
	code_outbox(codec, &state->outbox);
	UP_TO(state->suspect_count, BGV_MAX_SUSPECTS);
	for (int i = 0; i < state->suspect_count && !codec->failed; i++)
		code_suspect(codec, &state->suspects[i]);
	NUMBER(state->last_finding_id);
	UP_TO(state->finding_count, BGV_FINDING_SLOTS);
	for (int i = 0; i < state->finding_count && !codec->failed; i++)
		code_finding(codec, &state->findings[i]);
}

void
bgv_state_encode(BgvSavedState *state, StringInfo bytes)
{
	Codec codec = {.output = bytes, .version = BGV_STATE_VERSION};

	code_word(&codec, MAGIC);
	code_word(&codec, codec.version);
	code_state(&codec, state);
	code_word(&codec, bgv_crc(bytes->data, bytes->len));
}

static int
compare_ids(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) -
		   (*(const int64 *) a < *(const int64 *) b);
}

/* The store relies on ids that are unique, and on a slot that can be freed. */
static bool
findings_are_plausible(const BgvSavedState *state)
{
	static int64 ids[BGV_FINDING_SLOTS];
	int open = 0;

	for (int i = 0; i < state->finding_count; i++)
	{
		ids[i] = state->findings[i].id;
		open += bgv_finding_is_open(&state->findings[i]);
	}
	qsort(ids, state->finding_count, sizeof(int64), compare_ids);
	for (int i = 0; i < state->finding_count; i++)
	{
		if (ids[i] <= (i > 0 ? ids[i - 1] : 0) ||
			ids[i] > state->last_finding_id)
			return false;
	}
	return open < BGV_FINDING_SLOTS;
}

/* Delivery relies on a free slot for each name that it does not know yet. */
static bool
endpoints_are_distinct(const BgvOutbox *outbox)
{
	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
	{
		const char *name = outbox->endpoints[i].name;

		for (int j = 0; j < i && name[0] != '\0'; j++)
		{
			if (strcmp(name, outbox->endpoints[j].name) == 0)
				return false;
		}
	}
	return true;
}

/* Fills a zeroed state.  Returns NULL, or what is wrong with the file. */
const char *
bgv_state_decode(const char *bytes, size_t length, BgvSavedState *state)
{
	const unsigned char *start = (const unsigned char *) bytes;
	Codec codec = {.input = start, .input_end = start + length};
	Codec trailer = codec;

	if (code_word(&codec, 0) != MAGIC || length < 3 * sizeof(uint32))
		return "it is not a state file";
	codec.version = code_word(&codec, 0);
	codec.input_end -= sizeof(uint32);
	trailer.input = codec.input_end;
	if (code_word(&trailer, 0) != bgv_crc(bytes, length - sizeof(uint32)))
		return "its checksum is wrong";
	if (codec.version > BGV_STATE_VERSION)
		return "a later release of bgverify wrote it";
	code_state(&codec, state);
	if (codec.failed || codec.input != codec.input_end ||
		!findings_are_plausible(state) ||
		!endpoints_are_distinct(&state->outbox))
		return "its contents are invalid";
	return NULL;
}
