/*
 * resend.h
 *	  A primary sends its good pages to every standby.
 */
#ifndef BGV_RESEND_H
#define BGV_RESEND_H

#include "access/xlogdefs.h"

#include "io/relfile.h"
#include "page/rules.h"
#include "text.h"

typedef struct BgvResent
{
	int64 sent;
	int64 refused;
	bool reached_end;  /* of the relation */
	XLogRecPtr before; /* each image lies between these two */
	XLogRecPtr after;
	char refusal[BGV_SENTENCE_SIZE]; /* the first */
} BgvResent;

extern BgvResent bgv_resend(const BgvFork *fork, BlockNumber first,
							BlockNumber last, bool dry_run);
extern const char *bgv_no_second_copy(const BgvFork *fork,
									  const BgvRules *rules);

#endif
