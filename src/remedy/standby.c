/*
 * standby.c
 *	  Repairs a finding on a standby, which can change no page itself: it has
 *	  its primary resend them, and sees that they arrive.
 *
 * An image replaces a page whatever it held.  So once the primary has logged
 * one of every block that holds data, and replay has passed them, it does not
 * matter what replay had made of the damage before.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "io/walposition.h"
#include "judge/loss.h"
#include "remedy/lostfile.h"
#include "remedy/repair.h"
#include "remedy/resend.h"
#include "wait.h"

/* Few enough that the primary answers in time, and replay keeps up. */
#define BLOCKS_PER_CALL 2048

typedef enum ResentColumn
{
	RESENT_SENT,
	RESENT_REFUSED,
	RESENT_LSN,
	RESENT_DETAIL,
	RESENT_BEFORE,
	RESENT_COLUMNS
} ResentColumn;

static bool
is_own_primary(BgvPeer *peer)
{
	if (peer->state != BGV_PEER_READY)
		return false;
	if (peer->is_standby)
		bgv_peer_fail(peer, "it is a standby too");
	else if (peer->timeline != bgv_wal_timeline())
		bgv_peer_fail(peer, "it is on another timeline than this standby");
	return peer->state == BGV_PEER_READY;
}

static BgvPeer *
find_primary(BgvPeers *peers)
{
	for (bool any_awaited = true; any_awaited;)
	{
		any_awaited = peers->count > 0 && bgv_peers_advance(peers, 1000);
		for (int i = 0; i < peers->count; i++)
		{
			if (is_own_primary(&peers->items[i]))
				return &peers->items[i];
		}
	}
	return NULL;
}

/* Returns false if that takes too long. */
static bool
await_replay(XLogRecPtr position)
{
	double started = bgv_clock_ms();
	double deadline = bgv_peer_deadline();

	while (GetXLogReplayRecPtr(NULL) < position)
	{
		if (bgv_clock_ms() > deadline || !RecoveryInProgress())
			return false;
		bgv_wait_since(BGV_WAIT_PEER, started);
	}
	return true;
}

/* The primary sends no blank page, and is not asked to vouch for one. */
static bool
may_stay_empty(const BgvRepair *repair, const BgvBadPage *page)
{
	const BgvFinding *finding = repair->finding;
	const BgvOwner *owner = &repair->hold.owner;
	BgvProof proof;

	if (finding->source == BGV_SOURCE_PAGES
			? !finding->has_gaps
			: finding->source == BGV_SOURCE_TAIL &&
				  page->block == finding->last)
		return false;
	bgv_prove_zeros(&page->fork, owner, page->block, 1, &proof);
	return proof.reason == NULL &&
		   bgv_witness_proves_loss(page->witness, &page->fork, &owner->rules,
								   page->block)
				   .reason == NULL;
}

/* Returns false at the end of the relation. */
static bool
check_medium(BgvRepair *repair, BlockNumber first, int count, XLogRecPtr before)
{
	BgvBadPage pages[BGV_CHUNK_PAGES];
	BgvWitness witness;

	bgv_repair_write_out(repair, first, count);
	bgv_repair_read(repair, first, count, &witness, pages);
	for (const BgvBadPage *page = pages; page < pages + count; page++)
	{
		bool is_empty =
			page->state == BGV_PAGE_ZERO || page->state == BGV_PAGE_ABSENT ||
			(page->state == BGV_PAGE_SOUND && bgv_page_is_blank(page->image));

		if (is_empty ? !may_stay_empty(repair, page)
					 : page->state != BGV_PAGE_SOUND ||
						   bgv_page_lsn(page->image) <= before)
			bgv_repair_refuse(
				repair,
				"Block %u still does not read as the primary's page: it is blank there, or this standby's storage is failing.",
				page->block);
	}
	return pages[count - 1].state != BGV_PAGE_ABSENT;
}

static BlockNumber
end_of_call(const BgvRepair *repair, BlockNumber first)
{
	return Min((uint64) first + BLOCKS_PER_CALL - 1, repair->last);
}

/* Returns NULL, with a refusal, unless all that was sent has been replayed. */
static const PGresult *
call_resend(BgvRepair *repair, BgvPeer *primary, BlockNumber first,
			bool dry_run)
{
	char path[BGV_PATH_SIZE];
	const PGresult *result;

	bgv_segment_path(&repair->hold.fork, first / RELSEG_SIZE, path);
	result = bgv_peer_ask(
		repair->peers, primary, false,
		psprintf(
			"SELECT pages_sent, pages_refused, pg_catalog.pg_wal_lsn_diff(end_lsn, '0/0'), detail, pg_catalog.pg_wal_lsn_diff(start_lsn, '0/0') FROM bgverify.resend(%s, %u, %u, %s)",
			quote_literal_cstr(path), first, end_of_call(repair, first),
			dry_run ? "true" : "false"));
	if (result != NULL &&
		(PQntuples(result) != 1 || PQnfields(result) != RESENT_COLUMNS))
		bgv_peer_fail(primary, "its answer has the wrong size");
	else if (result != NULL)
	{
		if (!dry_run)
			primary->pages_given += bgv_result_number(result, 0, RESENT_SENT);
		if (bgv_result_number(result, 0, RESENT_REFUSED) > 0)
			bgv_peer_fail(
				primary,
				psprintf("its %s", PQgetvalue(result, 0, RESENT_DETAIL)));
		else if (!await_replay(bgv_result_number(result, 0, RESENT_LSN)))
			bgv_peer_fail(
				primary,
				"this standby has not replayed its WAL within bgverify.peer_timeout");
	}
	if (primary->state == BGV_PEER_READY)
		return result;
	bgv_repair_refuse(repair, "%s", bgv_peers_excuses(repair->peers));
	return NULL;
}

/* A part of a lost file would turn errors into rows that are silently missed.
 */
static bool
primary_has_all(BgvRepair *repair, BgvPeer *primary)
{
	for (BlockNumber first = repair->first;;
		 first = end_of_call(repair, first) + 1)
	{
		const PGresult *result = call_resend(repair, primary, first, true);

		if (result == NULL)
			return false;
		if (end_of_call(repair, first) == repair->last ||
			(repair->is_open_ended &&
			 bgv_result_number(result, 0, RESENT_SENT) == 0))
			return true;
	}
}

/* Returns false if there is no more to do. */
static bool
heal_blocks(BgvRepair *repair, BgvPeer *primary, BlockNumber first,
			BlockNumber last)
{
	const PGresult *result = call_resend(repair, primary, first, false);
	XLogRecPtr before;
	bool goes_on = true;
	int count;

	if (result == NULL)
		return false;
	before = bgv_result_number(result, 0, RESENT_BEFORE);
	for (BlockNumber block = first; block <= last; block += count)
	{
		count = bgv_question_limit(block, last);
		goes_on = check_medium(repair, block, count, before);
	}
	return repair->refusal == NULL &&
		   (goes_on || (BlockNumberIsValid(repair->finding->last) &&
						last < repair->finding->last));
}

void
bgv_repair_on_standby(BgvRepair *repair)
{
	const char *objection =
		bgv_no_second_copy(&repair->hold.fork, &repair->hold.owner.rules);
	BlockNumber first = repair->first;
	BgvPeer *primary = NULL;

	if (objection == NULL &&
		(primary = find_primary(bgv_repair_peers(repair))) == NULL)
	{
		bgv_repair_refuse(repair,
						  "A standby gets its pages from its primary. %s",
						  bgv_peers_excuses(repair->peers));
		return;
	}
	if (objection == NULL && repair->finding->source != BGV_SOURCE_PAGES)
	{
		if (!primary_has_all(repair, primary))
			return;
		objection = bgv_make_room_for_replay(&repair->hold, first);
	}
	if (objection != NULL)
	{
		bgv_repair_refuse(repair, "The file cannot be repaired: %s.",
						  objection);
		return;
	}
	for (;;)
	{
		BlockNumber last = end_of_call(repair, first);

		if (!heal_blocks(repair, primary, first, last) || last == repair->last)
			return;
		first = last + 1;
	}
}
