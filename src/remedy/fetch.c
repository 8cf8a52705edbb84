/*
 * fetch.c
 *	  Gets a primary's damaged pages from its standbys, and accepts only what
 *	  is certain to be current.  Holds no lock.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "judge/loss.h"
#include "remedy/batch.h"
#include "remedy/offer.h"
#include "wait.h"

#define CATCH_UP_POLL_MS 20

typedef enum Outcome
{
	OUTCOME_TO_ASK, /* not yet, or it is behind */
	OUTCOME_ANSWERED
} Outcome;

static BgvBatchPage *
first_wanted(BgvBatch *batch)
{
	for (int i = 0; i < batch->count; i++)
	{
		if (batch->pages[i].plan == BGV_WANTED)
			return &batch->pages[i];
	}
	return NULL;
}

/*
 * The damaged page's LSN counts only if it is another version of this page, and
 * not the same one with its LSN damaged, nor a page that belongs elsewhere.
 */
static bool
is_older_than_damage(const BgvBadPage *bad, const char *page,
					 XLogRecPtr wal_end)
{
	PGAlignedBlock restamped;

	if (!bgv_state_was_read(bad->state) ||
		!bgv_page_is_well_formed(bad->image, bad->block, bad->layout) ||
		bgv_page_lsn(bad->image) <= bgv_page_lsn(page) ||
		bgv_page_lsn(bad->image) > wal_end)
		return false;
	memcpy(restamped.data, bad->image, BLCKSZ);
	PageSetLSN(restamped.data, bgv_page_lsn(page));
	return !bgv_pages_are_alike(restamped.data, page, bad->block,
								bad->layout) &&
		   bgv_pages_share_item(page, bad->image, bad->layout);
}

/* This node's own witness has its say too. */
static const char *
data_objection(const BgvBadPage *bad, BgvOffered verdict, const char *page,
			   XLogRecPtr wal_end)
{
	BgvTestimony testimony;

	if (!bgv_page_is_well_formed(page, bad->block, bad->layout) ||
		bgv_page_lsn(page) > wal_end)
		return bgv_offered_phrases[BGV_OFFERED_DAMAGED];
	testimony =
		bgv_witness_compare(bad->witness, page, bad->block, bad->layout);
	if (bad->state == BGV_PAGE_STALE)
	{
		if (bgv_page_lsn(page) <= bgv_page_lsn(bad->image))
			return "is no newer than the page that is out of date";

		/* The last pass may have seen that very page. */
		if (bgv_witness_compare(bad->witness, bad->image, bad->block,
								bad->layout) == BGV_WITNESS_AGREES)
			testimony = BGV_WITNESS_SILENT;
	}
	if (testimony == BGV_WITNESS_DISAGREES)
		return "differs from this server's fingerprint";
	if (is_older_than_damage(bad, page, wal_end) &&
		(testimony == BGV_WITNESS_SILENT ||
		 bgv_page_lsn(bad->image) > bad->witness->redo))
		return "is older than the damaged page";
	return verdict == BGV_OFFERED_SOUND && testimony != BGV_WITNESS_AGREES
			   ? bgv_offered_phrases[verdict]
			   : NULL;
}

static bool
is_acceptably_empty(const BgvBatchPage *wanted, const BgvOwner *owner,
					BgvOffered verdict)
{
	const BgvBadPage *bad = &wanted->bad;
	BgvFingerprint seen = bgv_witness_print(bad->witness, bad->block);
	bool seen_empty = bgv_print_has(seen, BGV_PRINT_SEEN) &&
					  !bgv_print_has(seen, BGV_PRINT_HAS_DATA);
	BgvProof proof;

	bgv_prove_zeros(&bad->fork, owner, bad->block, 1, &proof);
	if (proof.reason != NULL ||
		bgv_witness_proves_loss(bad->witness, &bad->fork, &owner->rules,
								bad->block)
				.reason != NULL)
		return false;
	if (verdict == BGV_OFFERED_END && wanted->may_be_past_end)
		return true;

	/* Extension is not logged, so a standby may lack pages that are unused. */
	return wanted->may_be_blank &&
		   (verdict == BGV_OFFERED_BLANK ||
			(seen_empty && (verdict == BGV_OFFERED_UNSEEN_BLANK ||
							verdict == BGV_OFFERED_END)));
}

/* Goes on from "its block 7", or is NULL. */
static const char *
page_objection(const BgvBatchPage *wanted, const BgvOwner *owner,
			   BgvOffered verdict, const char *page, XLogRecPtr wal_end)
{
	switch (verdict)
	{
		case BGV_OFFERED_PROVEN:
		case BGV_OFFERED_SOUND:
			return data_objection(&wanted->bad, verdict, page, wal_end);
		case BGV_OFFERED_BLANK:
		case BGV_OFFERED_UNSEEN_BLANK:
		case BGV_OFFERED_END:
			return is_acceptably_empty(wanted, owner, verdict)
					   ? NULL
					   : bgv_offered_phrases[verdict];
		case BGV_OFFERED_LOST:
			return bgv_offered_phrases[verdict];
		default:
			return bgv_offered_phrases[BGV_OFFERED_DAMAGED];
	}
}

/* The offer is of the blocks from "first" on.  Its pages may be unaligned. */
static Outcome
take_pages(BgvSupply *supply, const BgvOwner *owner, BgvBatch *batch,
		   BgvPeer *peer, const BgvOffer *offer, const char *pages, int first)
{
	Outcome outcome = OUTCOME_ANSWERED;
	bool has_ended = false;

	peer->excuse[0] = '\0';
	for (int i = first; i < batch->count; i++)
	{
		BgvBatchPage *wanted = &batch->pages[i];
		BgvOffered verdict = offer->verdicts[i - first];
		const char *objection;

		if (wanted->plan != BGV_WANTED)
			continue;
		if (has_ended)
		{
			wanted->plan = BGV_PAST_END;
			continue;
		}
		memcpy(batch->good[i].data, pages + (size_t) (i - first) * BLCKSZ,
			   BLCKSZ);
		if (bgv_wal_last_change(&supply->scan, wanted->bad.block) >
			offer->replayed)
		{
			objection = "lacks a change that it has yet to replay";
			outcome = OUTCOME_TO_ASK;
		}
		else
			objection = page_objection(wanted, owner, verdict,
									   batch->good[i].data, supply->scan.end);
		if (objection != NULL)
		{
			if (peer->excuse[0] == '\0')
				BGV_PRINT_TEXT(peer->excuse, "its block %u %s",
							   wanted->bad.block, objection);
			continue;
		}
		has_ended = verdict == BGV_OFFERED_END && wanted->may_be_past_end;
		wanted->plan = has_ended ? BGV_PAST_END : BGV_FETCHED;
		wanted->giver = peer;
		wanted->as_of = offer->replayed;
	}
	return outcome;
}

static char *
query_for(const BgvFork *fork, const BgvOwner *owner, BlockNumber first,
		  int count)
{
	return psprintf(
		"SELECT bgverify.get_pages('%u', '%u', '%u', '%u', %d, %u, %d)",
		fork->database, fork->tablespace, fork->number, owner->names.relid,
		(int) owner->rules.layout, first, count);
}

static Outcome
ask(BgvSupply *supply, const BgvOwner *owner, BgvBatch *batch, BgvPeer *peer)
{
	const BgvBadPage *bad = &first_wanted(batch)->bad;
	int first = (int) (bad->block - batch->first);
	int count = batch->count - first;
	BlockNumber next = batch->first + batch->count;
	const PGresult *result;
	const char *fault;
	BgvOffer offer;

	if (!peer->is_standby)
	{
		bgv_peer_fail(peer,
					  "it is not a standby, so its pages may have changed");
		return OUTCOME_ANSWERED;
	}
	result = bgv_peer_ask(supply->peers, peer, true,
						  query_for(&bad->fork, owner, bad->block, count));
	if (result == NULL)
		return OUTCOME_ANSWERED;
	if (PQntuples(result) != 1 ||
		(size_t) PQgetlength(result, 0, 0) != BGV_OFFER_SIZE(count))
	{
		bgv_peer_fail(peer, "its answer has the wrong size");
		return OUTCOME_ANSWERED;
	}
	memcpy(&offer, PQgetvalue(result, 0, 0), BGV_OFFER_SIZE(0));
	if (offer.replayed < supply->found_at)
	{
		BGV_PRINT_TEXT(peer->excuse,
					   "it has replayed WAL up to %X/%X, and must reach %X/%X",
					   LSN_FORMAT_ARGS(offer.replayed),
					   LSN_FORMAT_ARGS(supply->found_at));
		return OUTCOME_TO_ASK;
	}
	if ((fault = bgv_wal_mark_fault(&offer.mark)) != NULL ||
		(fault = bgv_wal_scan(&supply->scan, offer.replayed)) != NULL)
	{
		BGV_COPY_TEXT(peer->excuse, fault);
		return OUTCOME_ANSWERED;
	}

	/* An offer tells its own age, so an early one is as safe as any. */
	if (count == BGV_CHUNK_PAGES && next <= supply->scan.last)
		bgv_peer_ask_ahead(
			peer, query_for(&bad->fork, owner, next,
							bgv_question_limit(next, supply->scan.last)));
	return take_pages(supply, owner, batch, peer, &offer,
					  PQgetvalue(result, 0, 0) + BGV_OFFER_SIZE(0), first);
}

/* Returns false if a page is still wanted; then each peer has an excuse. */
bool
bgv_fetch(BgvSupply *supply, const BgvOwner *owner, BgvBatch *batch)
{
	BgvPeers *peers = supply->peers;
	Outcome *outcomes = palloc0(peers->count * sizeof(Outcome));
	double deadline = bgv_peer_deadline();

	(void) bgv_wal_flush();
	for (;;)
	{
		bool may_wait = false;

		for (int i = 0; i < peers->count; i++)
		{
			BgvPeer *peer = &peers->items[i];

			if (peer->state == BGV_PEER_READY && outcomes[i] == OUTCOME_TO_ASK)
				outcomes[i] = ask(supply, owner, batch, peer);
			if (first_wanted(batch) == NULL)
				return true;
		}
		for (int i = 0; i < peers->count; i++)
		{
			const BgvPeer *peer = &peers->items[i];

			if (peer->state == BGV_PEER_READY && peer->excuse[0] != '\0')
				may_wait |=
					outcomes[i] == OUTCOME_TO_ASK && bgv_clock_ms() < deadline;
			else
				may_wait |=
					peer->connection != NULL && outcomes[i] == OUTCOME_TO_ASK;
		}
		if (!may_wait)
			return false;
		(void) bgv_peers_advance(peers, CATCH_UP_POLL_MS);
	}
}
