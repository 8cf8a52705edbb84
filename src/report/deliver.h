/*
 * deliver.h
 *	  Gets events to their endpoints.
 */
#ifndef BGV_DELIVER_H
#define BGV_DELIVER_H

extern void bgv_deliver_configure(void);
extern double bgv_deliver(int64 saved_serial);

#endif
