# A stand-in that takes the values which Strake gives the real chart.
apiVersion: v2
name: aws-load-balancer-controller
version: 0.0.1
