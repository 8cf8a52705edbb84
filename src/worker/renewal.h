/*
 * renewal.h
 *	  Takes the fingerprints of fresh pages, between runs of a pass.
 */
#ifndef BGV_RENEWAL_H
#define BGV_RENEWAL_H

extern bool bgv_renewal_is_due(void);
extern bool bgv_renewal_needs_break(void);
extern bool bgv_renewal_is_running(void);
extern void bgv_renew_fingerprints(void);

#endif
