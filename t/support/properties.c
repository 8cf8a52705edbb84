/*
 * properties.c
 *	  A test-only module that checks bgverify's pure functions on random input,
 *	  against the server's own where it has one.
 *
 * A property tries one random case, and raises an error if it does not hold.
 * It returns whether the code under test accepted the case, so that the caller
 * can see that both answers occur.
 */
#include "postgres.h"

#include "catalog/pg_tablespace_d.h"
#include "storage/checksum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "page/checksum.h"
#include "page/rules.h"
#include "sample.h"
#include "io/relfile.h"

PG_MODULE_MAGIC;

#define REQUIRE(condition)                                                     \
	do                                                                         \
	{                                                                          \
		if (!(condition))                                                      \
			elog(ERROR, "line %d: %s does not hold", __LINE__, #condition);    \
	} while (0)

static char *
random_pages(int count)
{
	uint64 *words = palloc(count * BLCKSZ);

	for (size_t i = 0; i < count * BLCKSZ / sizeof(uint64); i++)
		words[i] = sample_below(PG_UINT64_MAX);
	return (char *) words;
}

static bool
checksum_kernels(void)
{
	BgvChecksumKernel kernels[BGV_MAX_KERNELS];
	int kernel_count = bgv_checksum_kernels(kernels);
	int count = 1 + sample_below(sample_below(20) ? 5 : BGV_CHUNK_PAGES);
	BlockNumber first = sample_word();
	char *pages = random_pages(count);

	/* The server refuses to sum a page that it takes for new. */
	for (int i = 0; i < count; i++)
		((PageHeader) bgv_nth_page(pages, i))->pd_upper |= 1;
	REQUIRE(kernel_count > 0);
	for (int k = 0; k < kernel_count; k++)
	{
		uint32 sums[BGV_CHUNK_PAGES + 1] = {0};

		kernels[k].compute(pages, first, count, sums);
		for (int i = 0; i < count; i++)
			REQUIRE(bgv_fold_checksum(sums[i]) ==
					pg_checksum_page(bgv_nth_page(pages, i), first + i));
		REQUIRE(sums[count] == 0);
	}
	return true;
}

static bool
server_accepts(char *page, BlockNumber block)
{
#ifdef PIV_IGNORE_CHECKSUM_FAILURE
	return PageIsVerified(page, block, 0, NULL);
#else
	return PageIsVerifiedExtended(page, block, 0);
#endif
}

/* A value on or next to a boundary, or any at all. */
static uint16
near(uint16 boundary)
{
	return sample_below(4) ? boundary + sample_below(17) - 8 : sample_word();
}

static bool
page_rules(void)
{
	char *page = sample_below(4) ? random_pages(1) : palloc0(BLCKSZ);
	PageHeader header = (PageHeader) page;
	BlockNumber block = sample_word();
	BgvPageState state = BGV_PAGE_SOUND;
	bool accepted;

	if (sample_below(8) != 0)
	{
		header->pd_flags = sample_below(8) ? sample_below(9) : sample_word();
		header->pd_special = sample_below(2) ? BLCKSZ : near(BLCKSZ);
		header->pd_upper = near(sample_below(4) ? header->pd_special : 0);
		header->pd_lower = near(sample_below(2) ? header->pd_upper : 8);
		if (header->pd_upper != 0)
			header->pd_checksum = pg_checksum_page(page, block);
	}
	if (sample_below(4) == 0)
		page[near(sample_below(2) ? BLCKSZ : 8) % BLCKSZ] ^= 1
															 << sample_below(8);

	bgv_judge_pages(page, block, 1, DataChecksumsEnabled(), BGV_LAYOUT_UNKNOWN,
					&state);
	accepted = state == BGV_PAGE_SOUND || state == BGV_PAGE_ZERO;
	REQUIRE(accepted == server_accepts(page, block));
	return accepted;
}

static char *
server_path(const BgvFork *fork)
{
	RelFileLocator locator = {fork->tablespace, fork->database, fork->number};

#ifdef REL_PATH_STR_MAXLEN
	return pstrdup(relpathperm(locator, fork->fork).str);
#else
	return relpathperm(locator, fork->fork);
#endif
}

static bool
file_names(void)
{
	static const char letters[] = "0123456789._-+ tfsmvinit";
	Oid tablespaces[] = {GLOBALTABLESPACE_OID, DEFAULTTABLESPACE_OID,
						 PG_UINT32_MAX};
	BgvSegment made = {0};
	BgvSegment parsed;
	char path[BGV_PATH_SIZE];
	char name[BGV_PATH_SIZE];
	const char *expected;
	size_t length;
	size_t at;

	made.fork.tablespace = tablespaces[sample_below(lengthof(tablespaces))];
	if (made.fork.tablespace != GLOBALTABLESPACE_OID)
		made.fork.database = sample_word();
	made.fork.number = sample_word() | 1 << sample_below(8);
	made.fork.fork = sample_below(MAX_FORKNUM + 1);
	made.segno = sample_word() / RELSEG_SIZE;
	bgv_segment_path(&made.fork, made.segno, path);

	expected = server_path(&made.fork);
	if (made.segno > 0)
		expected = psprintf("%s.%u", expected, made.segno);
	REQUIRE(strcmp(path, expected) == 0);

	parsed = (BgvSegment){{made.fork.database, made.fork.tablespace}};
	length = strlcpy(name, strrchr(path, '/') + 1, sizeof(name));
	REQUIRE(bgv_parse_file_name(name, &parsed));
	REQUIRE(bgv_segment_compare(&made, &parsed) == 0);

	/* An edited name is accepted only if it is some other file's very name. */
	at = sample_below(length + 1);
	if (at == length || sample_below(2))
		memmove(name + at + 1, name + at, length - at + 1);
	name[at] = letters[sample_below(sizeof(letters))];
	if (!bgv_parse_file_name(name, &parsed))
		return false;
	bgv_segment_path(&parsed.fork, parsed.segno, path);
	REQUIRE(strcmp(strrchr(path, '/') + 1, name) == 0);
	REQUIRE(bgv_segment_start(&parsed) / RELSEG_SIZE == parsed.segno);
	return true;
}

static BgvSavedState state;

static bool
decodes(const char *bytes, size_t length)
{
	state_clear(&state);
	return bgv_state_decode(bytes, length, &state) == NULL;
}

static bool
state_file(void)
{
	StringInfoData bytes;
	size_t shorter;
	char *cut;

	state_clear(&state);
	sample_state(&state);
	REQUIRE(state_survives_round_trip(&state));

	initStringInfo(&bytes);
	bgv_state_encode(&state, &bytes);
	shorter = sample_below(sample_below(4) ? bytes.len : 16);
	cut = memcpy(palloc(shorter), bytes.data, shorter);
	REQUIRE(!decodes(cut, shorter));
	state_seal(cut, shorter);
	REQUIRE(!decodes(cut, shorter));
	REQUIRE(!decodes(bytes.data, bytes.len + 1));

	bytes.data[sample_below(bytes.len)] ^= 1 + sample_below(255);
	REQUIRE(!decodes(bytes.data, bytes.len));

	/* With the right CRC it may be another valid state. */
	state_seal(bytes.data, bytes.len);
	if (!decodes(bytes.data, bytes.len))
		return false;
	REQUIRE(state_survives_round_trip(&state));
	return true;
}

/* Takes a seed and a number of cases, and returns how many were accepted. */
static Datum
try_cases(FunctionCallInfo fcinfo, bool (*property)(void))
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "case",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int accepted = 0;

	sample_seed(PG_GETARG_INT32(0));
	for (int i = 0; i < PG_GETARG_INT32(1); i++)
	{
		CHECK_FOR_INTERRUPTS();
		accepted += property();
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	PG_RETURN_INT32(accepted);
}

#define EXPORT(property)                                                       \
	PG_FUNCTION_INFO_V1(try_##property);                                       \
	Datum try_##property(PG_FUNCTION_ARGS)                                     \
	{                                                                          \
		return try_cases(fcinfo, property);                                    \
	}

EXPORT(checksum_kernels)
EXPORT(page_rules)
EXPORT(file_names)

EXPORT(state_file)
