/*
 * notices.h
 *	  Sentences that the workers leave for bgverify.status.
 */
#ifndef BGV_NOTICES_H
#define BGV_NOTICES_H

#include "shmem.h"
#include "text.h"

typedef enum BgvNotice
{
	BGV_NOTICE_EXCLUDED,
	BGV_NOTICE_STATE_DAMAGE, /* matters until a pass has completed */
	BGV_NOTICE_STATE_ERROR,
	BGV_NOTICE_FINGERPRINTS_LOST,
	BGV_NOTICE_WEBHOOK_ERROR,
	BGV_NOTICE_DELIVERY_ERROR,
	BGV_NOTICE_HISTORY_ERROR,
	BGV_NOTICES
} BgvNotice;

/* Each is empty while there is nothing to say. */
typedef char BgvNotices[BGV_NOTICES][BGV_SENTENCE_SIZE];

extern const BgvSharedArea bgv_notices_area;

extern bool bgv_notice_set(BgvNotice notice, const char *text);
extern bool bgv_notice_is_set(BgvNotice notice);
extern void bgv_notices_read(BgvNotices copy);

#endif
