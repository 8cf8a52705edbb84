/*
 * resend.c
 *	  Logs images of a primary's pages, which replay puts in place without
 *	  reading what was there.  Runs in the session that asks for it.
 *
 * An image also replaces the good copies of all other standbys.  So each page
 * is proven first, and a blank one is never sent.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "storage/bufmgr.h"

#include "compat.h"
#include "page/mask.h"
#include "remedy/batch.h"
#include "remedy/offer.h"
#include "remedy/resend.h"

typedef struct Resend
{
	BgvHold hold;
	BlockNumber first;
	int count;
	bool dry_run;
	BgvResent result;
} Resend;

/* Why nodes cannot give each other pages of this file, or NULL. */
const char *
bgv_no_second_copy(const BgvFork *fork, const BgvRules *rules)
{
	if (fork->fork != MAIN_FORKNUM)
		return "only a main fork is the same on every node";
	if (rules->unlogged)
		return "an unlogged relation has no copy on another node";
	if (!rules->logged || rules->layout == BGV_LAYOUT_UNKNOWN)
		return "the pages of an extension's access method cannot be proven";
	return NULL;
}

static void
refuse(Resend *resend, BlockNumber block, const char *phrase)
{
	if (resend->result.refused++ == 0)
		BGV_PRINT_TEXT(resend->result.refusal, "block %u %s", block, phrase);
}

/* The buffer may be newer than the page that was proven, or read anew. */
static bool
log_image(const BgvHold *hold, BlockNumber block, const char *proven)
{
	BgvLayout layout = hold->owner.rules.layout;
	Buffer buffer = ReadBuffer(hold->relation, block);
	const char *page = BufferGetPage(buffer);
	bool is_good;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	is_good = bgv_page_is_well_formed(page, block, layout) &&
			  bgv_page_lsn(page) <= GetXLogInsertRecPtr() &&
			  (bgv_page_lsn(page) > bgv_page_lsn(proven) ||
			   bgv_pages_are_alike(page, proven, block, layout));
	if (is_good)
	{
		START_CRIT_SECTION();
		MarkBufferDirty(buffer);
		log_newpage_buffer(buffer, false);
		END_CRIT_SECTION();
	}
	UnlockReleaseBuffer(buffer);
	return is_good;
}

static void
send_chunk(void *argument)
{
	Resend *resend = argument;
	const BgvHold *hold = &resend->hold;
	BgvOffer *offer = palloc(BGV_OFFER_SIZE(resend->count));
	bool is_writable =
		bgv_segments_objection(&hold->fork, resend->first, false) == NULL;

	bgv_offer_pages(&hold->fork, &hold->owner, resend->first, resend->count,
					offer);
	for (int i = 0; i < resend->count && !resend->result.reached_end; i++)
	{
		BlockNumber block = resend->first + i;
		BgvOffered verdict = offer->verdicts[i];

		CHECK_FOR_INTERRUPTS();
		if (verdict == BGV_OFFERED_END)
			resend->result.reached_end = true;
		else if (verdict == BGV_OFFERED_BLANK ||
				 verdict == BGV_OFFERED_UNSEEN_BLANK)
			continue;
		else if (verdict != BGV_OFFERED_PROVEN)
			refuse(resend, block, bgv_offered_phrases[verdict]);
		else if (!bgv_page_has_fingerprint(hold->owner.rules.layout, block))
			refuse(
				resend, block,
				"differs from what WAL says of it, as a sequence does, so an image could set a standby back");
		else if (!is_writable)
			refuse(resend, block, "is in a file that the server cannot write");
		else if (resend->dry_run ||
				 log_image(hold, block, offer->pages[i].data))
			resend->result.sent++;
		else
			refuse(resend, block, bgv_offered_phrases[BGV_OFFERED_DAMAGED]);
	}
}

static void
hold_or_fail(BgvHold *hold, BgvWork work, void *argument)
{
	if (!bgv_hold(hold, work, argument))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("no relation that is in use has this file"),
				errhint("Pass the path as bgverify.findings shows it."));
}

/* The lock is held for one chunk at a time, so DDL hardly waits. */
BgvResent
bgv_resend(const BgvFork *fork, BlockNumber first, BlockNumber last,
		   bool dry_run)
{
	Resend resend = {.hold.fork = *fork, .first = first, .dry_run = dry_run};
	const char *objection;

	hold_or_fail(&resend.hold, NULL, NULL);
	objection = bgv_no_second_copy(fork, &resend.hold.owner.rules);
	if (objection != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot resend this file: %s", objection));
	resend.result.before = bgv_wal_flush();
	while (resend.first <= last && !resend.result.reached_end)
	{
		BgvSegment segment = {.fork = *fork,
							  .segno = resend.first / RELSEG_SIZE};
		int64 refused = resend.result.refused;

		resend.count = bgv_question_limit(resend.first, last);
		hold_or_fail(&resend.hold, send_chunk, &resend);
		resend.first += resend.count;

		/* With its own file gone, it would never come to an end. */
		if (resend.result.refused > refused && bgv_stat_segment(&segment) != 0)
			break;
	}
	resend.result.after = bgv_wal_flush();
	return resend.result;
}
