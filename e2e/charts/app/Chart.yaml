apiVersion: v2
name: app
description: The application that the Helm tests and the demo deploy
version: 1.0.0
