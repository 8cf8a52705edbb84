/*
 * repair.c
 *	  What a repair does on any node: see that it applies, close the finding,
 *	  and say what happened.  Runs in a session or the healer, in a transaction.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/memutils.h"

#include "remedy/batch.h"
#include "remedy/repair.h"
#include "remedy/unasked.h"
#include "state/fingerprints.h"
#include "state/store.h"

/* Only the first refusal is kept. */
void
bgv_repair_refuse(BgvRepair *repair, const char *format, ...)
{
	char text[16 * BGV_SENTENCE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (repair->refusal == NULL)
		repair->refusal = MemoryContextStrdup(repair->memory, text);
}

BgvPeers *
bgv_repair_peers(BgvRepair *repair)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(repair->memory);

	if (repair->peers == NULL)
		repair->peers = bgv_peers_connect(repair->conninfo);
	MemoryContextSwitchTo(callers_memory);
	return repair->peers;
}

bool
bgv_repair_hold(BgvRepair *repair, BgvWork work, void *argument)
{
	if (bgv_hold(&repair->hold, work, argument))
		return true;
	bgv_repair_refuse(
		repair,
		"No relation is seen to use the file: it has been dropped or rewritten, or else pg_class or pg_index must be repaired first.");
	return false;
}

/* Reads the medium.  The pages' images last until the next read. */
void
bgv_repair_read(const BgvRepair *repair, BlockNumber first, int count,
				BgvWitness *witness, BgvBadPage *pages)
{
	const BgvFinding *finding = repair->finding;
	const BgvOwner *owner = &repair->hold.owner;
	BgvQuestion question = {.rules = owner->rules,
							.states = BGV_BAD_STATES,
							.mode = BGV_READ_DIRECT};
	BgvAnswer answer;

	if (owner->rules.logged)
		question.witness = bgv_witness_look_up(
			&finding->fork, first, owner->names.relid, true, witness);
	bgv_confirm(&finding->fork, first, count, &question, &answer);
	for (int i = 0; i < count; i++)
	{
		pages[i] = bgv_bad_page(&question, &answer, i);
		if (pages[i].state == BGV_PAGE_SOUND &&
			finding->kind == BGV_KIND_LOST_WRITE &&
			bgv_page_lsn(pages[i].image) <= finding->stale_lsn)
			pages[i].state = BGV_PAGE_STALE;
	}
}

typedef struct Blocks
{
	const BgvFork *fork;
	BlockNumber first;
	int count;
} Blocks;

static void
write_out(void *argument)
{
	const Blocks *blocks = argument;

	bgv_write_out(blocks->fork, blocks->first, blocks->count);
}

void
bgv_repair_write_out(BgvRepair *repair, BlockNumber first, int count)
{
	(void) bgv_repair_hold(repair, write_out,
						   &(Blocks){&repair->hold.fork, first, count});
}

static const char *
reason_not_to_try(const BgvFinding *finding)
{
	if (!bgv_sources[finding->source].about_pages ||
		(finding->source == BGV_SOURCE_SEGMENTS && finding->held_no_data &&
		 BlockNumberIsValid(finding->first)))
		return "Only damaged or lost pages of a relation can be repaired. Follow the finding's advice.";
	if (finding->fate == BGV_FATE_REWRITTEN)
		return "The relation has been rewritten from the damaged file, on every node. Compare it with a backup from before the damage.";
	return NULL;
}

/* Such as "3 pages from memory and 1 page from node "b"", or empty. */
static char *
describe_sources(const BgvRepair *repair)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = -1; i < (repair->peers ? repair->peers->count : 0); i++)
	{
		int64 pages = i < 0 ? repair->pages_from_memory
							: repair->peers->items[i].pages_given;

		if (pages > 0)
			appendStringInfo(
				&text, "%s" INT64_FORMAT " page%s from %s",
				text.len > 0 ? " and " : "", pages, pages == 1 ? "" : "s",
				i < 0 ? "memory"
					  : psprintf("node \"%s\"", repair->peers->items[i].name));
	}
	return text.data;
}

/* A scan that finds no row where an entry points marks the entry dead. */
static bool
may_have_misled_indexes(const BgvRepair *repair)
{
	return repair->peers != NULL && !RecoveryInProgress() &&
		   repair->hold.owner.rules.layout == BGV_LAYOUT_HEAP &&
		   !bgv_kinds[repair->finding->kind].server_rejects &&
		   repair->finding->kind != BGV_KIND_MISSING_FILE;
}

static char *
describe(const BgvRepair *repair)
{
	const char *sources = describe_sources(repair);

	if (repair->refusal != NULL)
		return sources[0] == '\0' ? pstrdup(repair->refusal)
								  : psprintf("%s Before that, it wrote %s.",
											 repair->refusal, sources);
	return psprintf(
		"Wrote %s; the disk now holds a good copy.%s",
		sources[0] != '\0' ? sources : "an empty file",
		may_have_misled_indexes(repair)
			? " The server did not refuse this damage, so updates, deletions and constraints may have missed these rows, and indexes may have lost their entries: check the table with verify_relation(deep => true), or REINDEX it."
			: "");
}

/* The store keeps it open if it has grown, or was seen written over. */
static void
close_finding(BgvRepair *repair)
{
	const BgvFinding *finding = repair->finding;
	BgvFinding now;

	/* What this node did to the damage as a primary is on its primary too. */
	if (!RecoveryInProgress() || finding->found_on_standby)
		bgv_store_close(finding, BGV_CLOSED_REPAIRED);
	bgv_note_repaired(finding);
	if (bgv_store_get(finding->id, &now) && bgv_finding_is_open(&now))
		bgv_repair_refuse(
			repair,
			"The finding stays open: it has grown, or some block may have been written over, with no proof that what it held is back. bgverify.verify_relation() closes it if nothing is lost, or says what to do.");
}

/* "detail" says what was done, or why not. */
bool
bgv_repair(const BgvFinding *finding, const char *conninfo, bool may_checkpoint,
		   const char **detail)
{
	bool is_whole_file = !BlockNumberIsValid(finding->first);
	BgvRepair repair = {
		.finding = finding,
		.conninfo = conninfo,
		.may_checkpoint = may_checkpoint,
		.memory = AllocSetContextCreate(CurrentMemoryContext, "bgverify repair",
										ALLOCSET_DEFAULT_SIZES),
		.hold = {.fork = finding->fork,
				 .owner.names.relid = finding->names.relid},
		.first = is_whole_file ? 0 : finding->first,
		.is_open_ended = is_whole_file || finding->source == BGV_SOURCE_TAIL,
		.refusal = reason_not_to_try(finding)};
	MemoryContext callers_memory = MemoryContextSwitchTo(repair.memory);

	repair.last = repair.is_open_ended ? MaxBlockNumber : finding->last;
	if (repair.refusal == NULL && bgv_repair_hold(&repair, NULL, NULL))
		(RecoveryInProgress() ? bgv_repair_on_standby
							  : bgv_repair_on_primary)(&repair);
	if (repair.refusal == NULL)
		close_finding(&repair);
	MemoryContextSwitchTo(callers_memory);
	*detail = describe(&repair);
	MemoryContextDelete(repair.memory);
	return repair.refusal == NULL;
}
