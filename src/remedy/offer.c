/*
 * offer.c
 *	  Proves this node's own pages before another gets them.  Runs in the
 *	  session of a peer, or of resend().
 *
 * A page must be sound on disk even where its buffer is offered, as the buffer
 * may have been read from there.  Nothing is read into shared buffers.
 */
#include "postgres.h"

#include "io/buffers.h"
#include "io/walposition.h"
#include "judge/copies.h"
#include "judge/loss.h"
#include "page/mask.h"
#include "remedy/offer.h"
#include "state/fingerprints.h"
#include "state/store.h"
#include "sweep/confirm.h"

const char *const bgv_offered_phrases[] = {
	[BGV_OFFERED_PROVEN] = "is good",
	[BGV_OFFERED_SOUND] =
		"is unproven, having neither a checksum nor a fingerprint; a pass there takes one",
	[BGV_OFFERED_BLANK] = "is blank",
	[BGV_OFFERED_END] = "is past the end of the relation",
	[BGV_OFFERED_UNSEEN_BLANK] =
		"is blank, and no pass there has seen whether it should be",
	[BGV_OFFERED_DAMAGED] = "is damaged, or part of an open finding",
	[BGV_OFFERED_LOST] = "is missing",
};

typedef struct Look
{
	const BgvOwner *owner;
	BgvQuestion question;
	BgvAnswer answer;
	BgvBufferState buffers[BGV_CHUNK_PAGES];
} Look;

/* Are they the same version of a page, hints aside? */
bool
bgv_pages_are_alike(const char *a, const char *b, BlockNumber block,
					BgvLayout layout)
{
	PGAlignedBlock masked[2];

	return memcmp(a, b, BLCKSZ) == 0 ||
		   (bgv_page_lsn(a) == bgv_page_lsn(b) &&
			bgv_page_mask(a, block, layout, masked[0].data) &&
			bgv_page_mask(b, block, layout, masked[1].data) &&
			memcmp(masked[0].data, masked[1].data, BLCKSZ) == 0);
}

/* Is an absent block in a gap, rather than past the end? */
static bool
is_in_gap(const BgvFork *fork, BlockNumber block)
{
	BgvSegment first = {.fork = *fork};
	BgvSegment next = {.fork = *fork, .segno = block / RELSEG_SIZE + 1};

	return bgv_stat_segment(&first) != 0 ||
		   (bgv_stat_segment(&next) == 0 && next.blocks > 0);
}

static BgvOffered
judge_empty(const Look *look, BlockNumber block, BgvPageState on_disk)
{
	const BgvFork *fork = &look->answer.chunk.fork;
	BgvFingerprint seen = bgv_witness_print(look->question.witness, block);
	BgvProof proof;

	bgv_prove_zeros(fork, look->owner, block, 1, &proof);
	if (proof.reason != NULL)
		return BGV_OFFERED_LOST;
	if (on_disk == BGV_PAGE_ABSENT)
		return is_in_gap(fork, block) ? BGV_OFFERED_LOST : BGV_OFFERED_END;
	return bgv_print_has(seen, BGV_PRINT_SEEN) &&
				   !bgv_print_has(seen, BGV_PRINT_HAS_DATA)
			   ? BGV_OFFERED_BLANK
			   : BGV_OFFERED_UNSEEN_BLANK;
}

static BgvOffered
judge_data(const Look *look, BlockNumber block, const char *page,
		   bool is_buffer)
{
	BgvLayout layout = look->owner->rules.layout;
	BgvTestimony testimony;

	/* The read has put a page from disk to all these tests already. */
	if (!is_buffer && DataChecksumsEnabled())
		return BGV_OFFERED_PROVEN;
	if (!bgv_page_is_well_formed(page, block, layout))
		return BGV_OFFERED_DAMAGED;
	testimony =
		bgv_witness_compare(look->question.witness, page, block, layout);
	if (testimony == BGV_WITNESS_DISAGREES)
		return BGV_OFFERED_DAMAGED;
	if (testimony == BGV_WITNESS_AGREES || DataChecksumsEnabled())
		return BGV_OFFERED_PROVEN;

	/* Its first change after that checkpoint has sent it to every standby. */
	return !RecoveryInProgress() && fullPageWrites &&
				   bgv_page_lsn(page) > bgv_wal_redo()
			   ? BGV_OFFERED_PROVEN
			   : BGV_OFFERED_SOUND;
}

/* "page" holds the buffer's copy, if there was one. */
static BgvOffered
judge(const Look *look, int i, char *page)
{
	const BgvChunk *chunk = &look->answer.chunk;
	const char *image = bgv_nth_page(chunk->pages, i);
	BlockNumber block = chunk->first + i;
	BgvPageState state = chunk->states[i];
	bool is_buffer = look->buffers[i] != BGV_BUFFER_ABSENT;

	/* A read may have met a write after an earlier one had found it sound. */
	if (look->answer.verdicts[i] != BGV_DISMISSED ||
		(bgv_state_is_bad(state) && !is_buffer))
		return BGV_OFFERED_DAMAGED;
	if ((state == BGV_PAGE_ZERO || state == BGV_PAGE_ABSENT) &&
		bgv_witness_proves_loss(look->question.witness, &chunk->fork,
								&look->owner->rules, block)
				.reason != NULL)
		return BGV_OFFERED_LOST;
	if (state == BGV_PAGE_ABSENT)
		return is_buffer ? BGV_OFFERED_LOST : judge_empty(look, block, state);
	if (!is_buffer)
		memcpy(page, image, BLCKSZ);
	return bgv_page_is_blank(page) ? judge_empty(look, block, state)
								   : judge_data(look, block, page, is_buffer);
}

/*
 * For blocks that one question can be about, of a logged relation's main fork.
 * Each page has every change that was complete at the call: a block with no
 * buffer then was up to date in its file.
 */
void
bgv_offer_pages(const BgvFork *fork, const BgvOwner *owner, BlockNumber first,
				int count, BgvOffer *offer)
{
	BgvWitness witness;
	bool covered[BGV_CHUNK_PAGES];
	Look look = {owner,
				 {.rules = owner->rules,
				  .states = BGV_BAD_STATES,
				  .mode = bgv_settings.read_mode,
				  .witness = bgv_witness_look_up(
					  fork, first, owner->names.relid, false, &witness)}};

	for (int i = 0; i < count; i++)
		look.buffers[i] =
			bgv_buffer_copy(fork, first + i, offer->pages[i].data);
	bgv_confirm(fork, first, count, &look.question, &look.answer);
	(void) bgv_store_covered(fork, first, count, 0, covered);
	for (int i = 0; i < count; i++)
	{
		offer->verdicts[i] = covered[i] ? BGV_OFFERED_DAMAGED
										: judge(&look, i, offer->pages[i].data);
		if (offer->verdicts[i] != BGV_OFFERED_PROVEN &&
			offer->verdicts[i] != BGV_OFFERED_SOUND)
			memset(offer->pages[i].data, 0, BLCKSZ);
	}
}
