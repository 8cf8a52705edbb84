/*
 * healer.h
 *	  The worker that repairs unasked, and has standbys' history stored.
 */
#ifndef BGV_HEALER_H
#define BGV_HEALER_H

/* For the reporter. */
extern void bgv_tend_healer(void);

#endif
